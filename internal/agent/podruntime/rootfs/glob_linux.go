package rootfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// Artifact gives the files of a path or a pattern, with their paths from the container's root.
func (m *Mirror) Artifact(name string) filetree.Source {
	if !podspec.IsPattern(name) {
		return m.Read(name, relative(name))
	}
	return func(sink filetree.Sink) error {
		base, pattern := doublestar.SplitPattern(path.Clean(name))
		if !doublestar.ValidatePattern(pattern) {
			return fmt.Errorf("%q is not a valid pattern", name)
		}
		resolved, err := m.resolve(base + "/")
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		return m.matches(resolved, filetree.Top, glob(pattern)).Move(filetree.Top, relative(base))(sink)
	}
}

// matches gives what matches below the resolved path dir, and all that a matching directory holds.
// The pattern and the entries know dir by the name as.
func (m *Mirror) matches(dir, as string, pattern glob) filetree.Source {
	nameOf := func(entry string) string { return path.Join(as, strings.TrimPrefix(entry, dir+"/")) }
	return func(sink filetree.Sink) error {
		// matched is the last match. The walk finishes with it before it comes to anything else.
		var matched string
		isWanted := func(entry string) bool { return matched != "" && filetree.Within(entry, matched) }
		skip := func(entry string, info fs.FileInfo) (bool, error) {
			switch name := nameOf(entry); {
			case m.hides(entry):
				return true, nil
			case entry == dir || isWanted(entry):
				return false, nil
			case pattern.matches(name):
				matched = entry
				return false, nil
			case info.Mode().Type() == fs.ModeSymlink:
				return !pattern.leadsThrough(name), nil
			default:
				return !info.IsDir() || !pattern.mayHoldMatch(name), nil
			}
		}
		return m.walk(dir, skip)(func(entry filetree.Entry, content io.Reader) error {
			found, isLink := entry.Path, entry.Type == filetree.Symlink
			entry.Path = nameOf(found)
			switch {
			case isLink && found == matched && !strings.HasSuffix(string(pattern), "**"):
				if target, kind := m.follow(found); kind == fs.ModeDir || kind.IsRegular() {
					return m.Read(target, entry.Path)(sink)
				}
			case isLink && !isWanted(found):
				if target, kind := m.follow(found); kind == fs.ModeDir {
					return m.matches(target, entry.Path, pattern)(sink)
				}
			}
			if !isWanted(found) {
				return nil
			}
			return sink(entry, content)
		})
	}
}

// follow gives the type of a link's target, or that of a link if it dangles or leads to what is hidden.
func (m *Mirror) follow(link string) (target string, kind fs.FileMode) {
	target, err := m.resolve(link)
	if err != nil {
		return "", fs.ModeSymlink
	}
	info, err := m.root.Lstat(target)
	if err != nil {
		return "", fs.ModeSymlink
	}
	return target, info.Mode().Type()
}

// A glob is a valid pattern. Each part before any ** also matches its own text, since names such as [id].js are common.
type glob string

func (g glob) matches(name string) bool {
	if name == string(g) || doublestar.MatchUnvalidated(string(g), name) {
		return true
	}
	part, rest, hasRest := strings.Cut(string(g), "/")
	dir, below, hasBelow := strings.Cut(name, "/")
	return hasRest && hasBelow && doublestar.ValidatePattern(part) && glob(part).matches(dir) && glob(rest).matches(below)
}

// leadsThrough reports whether a link is to be followed on the way to a match. From ** on none is, since that might never end.
func (g glob) leadsThrough(link string) bool {
	parts, depth := strings.Split(string(g), "/"), strings.Count(link, "/")+1
	return depth < len(parts) && !strings.Contains(path.Join(parts[:depth]...), "**") && g.mayHoldMatch(link)
}

// mayHoldMatch spares the walk most directories in which nothing can match.
func (g glob) mayHoldMatch(dir string) bool {
	parts := strings.Split(string(g), "/")
	for i, name := range strings.Split(dir, "/") {
		if strings.Contains(parts[i], "**") {
			return true
		}
		// A part is no pattern by itself if it opens braces that hold a slash.
		if !doublestar.ValidatePattern(parts[i]) {
			return true
		}
		if !glob(parts[i]).matches(name) || i == len(parts)-1 {
			return false
		}
	}
	return true
}
