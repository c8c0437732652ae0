package client

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cellactor/cellactor/internal/system/filetree"
)

// IgnoreFile names, as a .gitignore does, what an upload leaves out of the directory that has it.
const IgnoreFile = ".cellactorignore"

// ignoreRules has the patterns of the directories that a walk is in.
type ignoreRules struct {
	root    *os.Root
	withGit bool
	levels  []ignoreLevel
}

type ignoreLevel struct {
	dir string
	// patterns has those of the directories above too.
	patterns []gitignore.Pattern
}

func (r *ignoreRules) skip(name string, info fs.FileInfo) (bool, error) {
	var patterns []gitignore.Pattern
	var parts []string
	if name != filetree.Top {
		for !filetree.Within(name, r.levels[len(r.levels)-1].dir) {
			r.levels = r.levels[:len(r.levels)-1]
		}
		patterns, parts = r.levels[len(r.levels)-1].patterns, strings.Split(name, "/")
	}
	if gitignore.NewMatcher(patterns).Match(parts, info.IsDir()) {
		return true, nil
	}
	if !info.IsDir() {
		return false, nil
	}
	sources := []string{IgnoreFile}
	if r.withGit {
		sources = []string{".gitignore", IgnoreFile} // The later one wins.
	}
	for _, source := range sources {
		more, err := r.read(path.Join(name, source), parts)
		if err != nil {
			return false, err
		}
		patterns = append(slices.Clip(patterns), more...)
	}
	r.levels = append(r.levels, ignoreLevel{name, patterns})
	return false, nil
}

// read also takes what Windows saves: a byte order mark, UTF-16 and CRLF. A pattern that went unnoticed could send a secret.
func (r *ignoreRules) read(file string, dir []string) (patterns []gitignore.Pattern, err error) {
	data, err := os.ReadFile(filepath.Join(r.root.Name(), file)) // It may be a link to one that projects share.
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return nil, fmt.Errorf("read %q: %w", file, err)
	}
	for line := range strings.FieldsFuncSeq(string(data), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
			patterns = append(patterns, gitignore.ParsePattern(line, dir))
		}
	}
	return patterns, nil
}
