package journal

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"slices"

	"github.com/cellactor/cellactor/internal/api/files"
)

// An abridged record stands for another, and names files in place of some of that one's bytes.
// Its body is a line of JSON with the places, followed by the bytes that they leave.

// Abridge gives a record that Expand turns back into the whole one. The places must be in order.
func Abridge(whole Record, places []files.Place) Record {
	if len(places) == 0 {
		return whole
	}
	body, _ := json.Marshal(places) // Strings and numbers cannot fail.
	body = append(body, '\n')
	end := 0
	for _, place := range places {
		body = append(body, whole[end:place.At]...)
		end = place.At + place.Size
	}
	return record(kindAbridged, append(body, whole[end:]...))
}

// A piece is a run of an expanded journal that lies at an offset in a file, or with no file in the journal itself.
type piece struct {
	start, size int64
	file        string
	offset      int64
}

type expansion struct {
	journal *io.SectionReader
	dir     string
	pieces  []piece
	size    int64
}

// Expand gives whole records as a Player takes them, with the bytes of the files in dir that they name.
// What cannot be read of a file comes as zeros. The store then refuses that one tree, and the result still arrives.
func Expand(journal *io.SectionReader, dir string) *io.SectionReader {
	e := &expansion{journal: journal, dir: dir}
	at := int64(0)
	for {
		k, length, err := readHeader(io.NewSectionReader(journal, at, headerBytes))
		if err != nil || at+headerBytes+length > journal.Size() {
			break
		}
		if k != kindAbridged || !e.addAbridged(at+headerBytes, length) {
			e.add("", at, headerBytes+length)
		}
		at += headerBytes + length
	}
	e.add("", at, journal.Size()-at) // It is for the Player to report any damage.
	return io.NewSectionReader(e, 0, e.size)
}

func (e *expansion) addAbridged(body, length int64) bool {
	line, err := bufio.NewReader(io.NewSectionReader(e.journal, body, length)).ReadBytes('\n')
	var places []files.Place
	if err != nil || json.Unmarshal(line, &places) != nil || !files.InOrder(places, headerBytes+maxBody) {
		return false
	}
	rest, end := body+int64(len(line)), 0
	for _, place := range places {
		between := int64(place.At - end)
		e.add("", rest, between)
		e.add(place.File, place.Offset, int64(place.Size))
		rest, end = rest+between, place.At+place.Size
	}
	e.add("", rest, body+length-rest)
	return true
}

func (e *expansion) add(file string, offset, size int64) {
	if size <= 0 {
		return
	}
	if last := len(e.pieces) - 1; last >= 0 && e.pieces[last].file == file && e.pieces[last].offset+e.pieces[last].size == offset {
		e.pieces[last].size += size
	} else {
		e.pieces = append(e.pieces, piece{start: e.size, size: size, file: file, offset: offset})
	}
	e.size += size
}

// ReadAt gets no range beyond the size, since a SectionReader stands before it.
func (e *expansion) ReadAt(into []byte, at int64) (read int, err error) {
	i, exact := slices.BinarySearchFunc(e.pieces, at, func(p piece, at int64) int { return cmp.Compare(p.start, at) })
	if !exact {
		i--
	}
	for ; read < len(into); i++ {
		p := e.pieces[i]
		skip := at + int64(read) - p.start
		part := into[read:][:min(int64(len(into)-read), p.size-skip)]
		if p.file != "" {
			e.readFile(p.file, part, p.offset+skip)
		} else if n, err := e.journal.ReadAt(part, p.offset+skip); n < len(part) {
			return read + n, err
		}
		read += len(part)
	}
	return read, nil
}

func (e *expansion) readFile(name string, into []byte, offset int64) {
	clear(into)
	file, err := os.OpenInRoot(e.dir, name)
	if err != nil {
		return
	}
	defer file.Close()
	_, _ = file.ReadAt(into, offset) // The blob's digest tells.
}
