package files

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cellactor/cellactor/internal/system/filetree"
)

// format is the version of a root. Stored trees must stay readable, so a new version needs a reader of its own.
const format = 1

// A root is the blob whose digest is the tree's.
type root struct {
	Format int `json:"format"`
	// Index has a line for each entry: TYPE MODE SECONDS NANOSECONDS SIZE PATH TARGET, with the last two percent-encoded.
	Index []Blob `json:"index"`
	// List has a line for each blob of content: DIGEST SIZE.
	List []Blob `json:"list"`
}

func indexLine(e filetree.Entry) []byte {
	return fmt.Appendf(nil, "%c %o %d %d %d %s %s\n",
		e.Type, filetree.UnixMode(e.Mode), e.ModTime.Unix(), e.ModTime.Nanosecond(), e.Size, url.PathEscape(e.Path), url.PathEscape(e.Target))
}

func parseEntry(line string) (filetree.Entry, error) {
	fields := strings.Split(line, " ")
	if len(fields) != 7 || len(fields[0]) != 1 {
		return filetree.Entry{}, malformed(line)
	}
	var errs [6]error
	var mode, seconds, nanoseconds int64
	entry := filetree.Entry{Type: filetree.Type(fields[0][0])}
	mode, errs[0] = strconv.ParseInt(fields[1], 8, 64)
	seconds, errs[1] = strconv.ParseInt(fields[2], 10, 64)
	nanoseconds, errs[2] = strconv.ParseInt(fields[3], 10, 64)
	entry.Size, errs[3] = strconv.ParseInt(fields[4], 10, 64)
	entry.Path, errs[4] = url.PathUnescape(fields[5])
	entry.Target, errs[5] = url.PathUnescape(fields[6])
	if errs != [6]error{} {
		return entry, malformed(line)
	}
	entry.Mode, entry.ModTime = filetree.ModeOf(mode), time.Unix(seconds, nanoseconds)
	return entry, entry.Check()
}

func listLine(blob Blob) []byte { return fmt.Appendf(nil, "%s %d\n", blob.Digest, blob.Size) }

func parseBlob(line string) (Blob, error) {
	digest, sizeText, _ := strings.Cut(line, " ")
	size, err := strconv.Atoi(sizeText)
	if blob := (Blob{Digest: digest, Size: size}); err == nil && blob.valid() {
		return blob, nil
	}
	return Blob{}, malformed(line)
}

func malformed(line string) error { return fmt.Errorf("the tree has a malformed line: %.80q", line) }
