package rootfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// Read gives the file or directory at a path, under the name as.
func (m *Mirror) Read(name, as string) filetree.Source {
	return func(sink filetree.Sink) error {
		resolved, err := m.resolve(name)
		if err != nil {
			return err
		}
		skip := func(entry string, info fs.FileInfo) (bool, error) {
			if entry == resolved && !info.IsDir() && !info.Mode().IsRegular() {
				return true, fmt.Errorf("%q is not a file or a directory", name)
			}
			return m.hides(entry), nil
		}
		return filetree.Walk(m.root, resolved, filetree.WalkOptions{Skip: skip}).Move(resolved, as)(sink)
	}
}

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
		return m.matches(resolved, pattern).Move(resolved, relative(base))(sink)
	}
}

// matches gives what matches below dir, and all that a matching directory holds. It follows no symbolic link.
func (m *Mirror) matches(dir, pattern string) filetree.Source {
	return func(sink filetree.Sink) error {
		// matched is the last match. The walk finishes with it before it comes to anything else.
		var matched string
		isWanted := func(entry string) bool { return matched != "" && filetree.Within(entry, matched) }
		skip := func(entry string, info fs.FileInfo) (bool, error) {
			below := strings.TrimPrefix(entry, dir+"/")
			switch {
			case m.hides(entry):
				return true, nil
			case entry == dir || isWanted(entry):
				return false, nil
			case doublestar.MatchUnvalidated(pattern, below):
				matched = entry
				return false, nil
			}
			return !info.IsDir() || !mayHoldMatch(pattern, below), nil
		}
		return filetree.Walk(m.root, dir, filetree.WalkOptions{Skip: skip})(func(entry filetree.Entry, content io.Reader) error {
			if !isWanted(entry.Path) {
				return nil
			}
			return sink(entry, content)
		})
	}
}

// mayHoldMatch spares the walk most directories in which nothing can match.
func mayHoldMatch(pattern, dir string) bool {
	parts := strings.Split(pattern, "/")
	for i, name := range strings.Split(dir, "/") {
		if strings.Contains(parts[i], "**") {
			return true
		}
		// A part is no pattern by itself if it opens braces that hold a slash.
		if !doublestar.ValidatePattern(parts[i]) {
			return true
		}
		if !doublestar.MatchUnvalidated(parts[i], name) || i == len(parts)-1 {
			return false
		}
	}
	return true
}

// Write unpacks an archive at a path, as session.Destination says.
func (m *Mirror) Write(name string, archive filetree.Source, owner filetree.Owner) error {
	to := session.Destination{WantsDir: session.WantsDir(name), Owner: &owner}
	dir, err := m.resolve(name)
	if errors.Is(err, fs.ErrNotExist) {
		to.Name = path.Base(path.Clean(name))
		dir, err = m.resolve(path.Dir(path.Clean(name)))
	} else if info, statErr := m.root.Lstat(dir); err == nil && statErr == nil && !info.IsDir() {
		dir, to.Name = path.Dir(dir), path.Base(dir)
	}
	if err != nil {
		return err
	}
	if to.Dir, err = m.root.OpenRoot(dir + "/."); err != nil {
		return err
	}
	defer to.Dir.Close()
	return to.Unpack(archive, "")
}
