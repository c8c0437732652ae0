package image

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// The first release takes no leases, and its agents and shims outlive an upgrade. Its
// mounts name their layers by descriptor, so nothing tells which they are. Hence, while one
// of its containers exists, every layer that was unpacked before it counts as in use.

// unleasedMarks match, from the cache's parent, a directory that only that release makes
// for each container, just before it mounts the layers: on a local cell, and on a host.
var unleasedMarks = []string{"cells/*/pods/pod*/*/empty", "pods/pod*/*/empty"}

// unleased are the containers that hold no leases.
type unleased struct {
	marks []string
	// newest is zero if there are none.
	newest time.Time
}

func (s store) findUnleased() (u unleased) {
	parent := filepath.Dir(s.dir)
	for _, pattern := range unleasedMarks {
		matches, _ := fs.Glob(os.DirFS(parent), pattern) // only a bad pattern fails
		for _, match := range matches {
			mark := filepath.Join(parent, match)
			info, err := os.Lstat(mark)
			if err != nil {
				continue
			}
			u.marks = append(u.marks, mark)
			if info.ModTime().After(u.newest) {
				u.newest = info.ModTime()
			}
		}
	}
	return u
}

// unpackedAt is zero for what is no finished layer. An image chooses the other times of its
// directories, but the change time is that of the rename which finished it.
func unpackedAt(path string) time.Time {
	var stat unix.Stat_t
	if filepath.Ext(path) == unfinished || unix.Lstat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return time.Time{}
	}
	return time.Unix(stat.Ctim.Unix())
}

func (u unleased) mayUseLayer(unpacked time.Time) bool {
	return !unpacked.IsZero() && !unpacked.After(u.newest)
}

// mayUseImage goes by the top layer, which is unpacked last.
func (u unleased) mayUseImage(s store, layers []layer) bool {
	if len(u.marks) == 0 || len(layers) == 0 {
		return false
	}
	top := chainsOf(layers)[len(layers)-1]
	idMaps, _ := children(filepath.Join(s.dir, "layers"))
	return slices.ContainsFunc(idMaps, func(dir string) bool { return u.mayUseLayer(unpackedAt(filepath.Join(dir, top))) })
}

// putBack undoes the renaming of a layer. That makes the layer look new, so the containers must too.
func (u unleased) putBack(layer string) error {
	err := os.Rename(layer+unfinished, layer)
	for _, mark := range u.marks {
		touch(mark)
	}
	return err
}
