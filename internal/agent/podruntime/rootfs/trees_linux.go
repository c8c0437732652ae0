package rootfs

import (
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/cellactor/cellactor/internal/api/session"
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
		return m.walk(resolved, skip).Move(resolved, as)(sink)
	}
}

func (m *Mirror) walk(resolved string, skip func(string, fs.FileInfo) (bool, error)) filetree.Source {
	return filetree.Walk(m.root, resolved, filetree.WalkOptions{Skip: skip, Steady: m.forSaves})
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
