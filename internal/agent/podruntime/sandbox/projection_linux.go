package sandbox

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cellactor/cellactor/internal/kube/kubelet"
)

const dataLink = "..data"

// A projection is a directory whose files all change at once, laid out as a
// kubelet does it:
//
//	..2006_01_02_15_04_05.N/   one version of the files
//	..data                     a link to that version
//	NAME                       a link to ..data/NAME, for each name at the top
//
// Containers can only read it.
type projection struct {
	dir     string
	group   group
	version string
	files   kubelet.Files
}

func (p *projection) open() error { return p.group.own(p.dir, fs.ModeDir|fs.ModeSticky|fs.ModePerm) }

// write leaves the old files in place if it fails, and does nothing if they are the same.
func (p *projection) write(files kubelet.Files) error {
	same := func(a, b kubelet.File) bool { return a.Mode == b.Mode && bytes.Equal(a.Data, b.Data) }
	if p.version != "" && maps.EqualFunc(p.files, files, same) {
		return nil
	}
	version, err := os.MkdirTemp(p.dir, time.Now().UTC().Format("..2006_01_02_15_04_05."))
	if err != nil {
		return err
	}
	next := filepath.Join(p.dir, dataLink+"_tmp")
	if err = p.fill(version, files); err == nil {
		err = errors.Join(os.Symlink(filepath.Base(version), next), os.Rename(next, filepath.Join(p.dir, dataLink)))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(version))
	}
	err = errors.Join(p.relink(topNames(p.files), topNames(files)), os.RemoveAll(p.version))
	p.version, p.files = version, files
	return err
}

func (p *projection) fill(version string, files kubelet.Files) error {
	if err := p.group.own(version, fs.ModeDir|0o755); err != nil {
		return err
	}
	for name, file := range files {
		for dir := filepath.Dir(name); dir != "."; dir = filepath.Dir(dir) {
			path := filepath.Join(version, dir)
			if err := errors.Join(os.MkdirAll(path, 0o700), p.group.own(path, fs.ModeDir|0o755)); err != nil {
				return err
			}
		}
		path := filepath.Join(version, name)
		if err := os.WriteFile(path, file.Data, 0o600); err != nil {
			return err
		}
		if err := p.group.own(path, file.Mode); err != nil {
			return err
		}
	}
	return nil
}

// relink leaves alone a name that is taken by the mount point of another volume.
func (p *projection) relink(before, now map[string]bool) (failures error) {
	for name := range now {
		if err := os.Symlink(filepath.Join(dataLink, name), filepath.Join(p.dir, name)); !errors.Is(err, fs.ErrExist) {
			failures = errors.Join(failures, err)
		}
	}
	for name := range before {
		path := filepath.Join(p.dir, name)
		if _, err := os.Readlink(path); err == nil && !now[name] {
			failures = errors.Join(failures, os.Remove(path))
		}
	}
	return failures
}

func topNames(files kubelet.Files) map[string]bool {
	names := map[string]bool{}
	for path := range files {
		name, _, _ := strings.Cut(path, "/")
		names[name] = true
	}
	return names
}
