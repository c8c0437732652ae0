package client

import (
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cellactor/cellactor/internal/system/filetree"
)

// ErrOutsideLink says that all was written but for symbolic links that could lead out of the target.
var ErrOutsideLink = errors.New("symbolic links that could lead out of the target are left out")

// A linkGuard keeps a pod from planting a link that would send a later download, or any other write, elsewhere.
type linkGuard struct {
	// tell, if set, hears of each link that is left out. Otherwise err names the first.
	tell func(name string)
	err  error
}

// confine leaves out the links that could lead out of the directory top.
func (g *linkGuard) confine(source filetree.Source, top string) filetree.Source {
	return func(sink filetree.Sink) error {
		return source(func(entry FileEntry, content io.Reader) error {
			switch {
			case entry.Type != filetree.Symlink || entry.Path == top: // Whoever unpacks refuses a link as the top.
				return sink(entry, content)
			case staysInside(strings.TrimPrefix(entry.Path, top+"/"), entry.Target):
				return sink(entry, content)
			case g.tell != nil:
				g.tell(entry.Path)
			case g.err == nil:
				g.err = fmt.Errorf("%w, such as %q", ErrOutsideLink, entry.Path)
			}
			return nil
		})
	}
}

// staysInside allows ".." only at the start of a target. There it climbs real directories, while after a name it could climb from
// wherever another link leads.
func staysInside(link, target string) bool {
	names := strings.Split(filepath.ToSlash(target), "/")
	if names[0] == "" || filepath.VolumeName(target) != "" {
		return false
	}
	for len(names) > 0 && (names[0] == ".." || names[0] == ".") {
		names = names[1:]
	}
	return !slices.Contains(names, "..") && filepath.IsLocal(filepath.Join(path.Dir(link), target))
}
