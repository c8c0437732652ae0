package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"
)

// HasSizeLimits reports whether Overuse can ever find any.
func (s *Sandbox) HasSizeLimits() bool { return slices.ContainsFunc(s.volumes, (*volume).limited) }

// Overuse names an emptyDir on disk that has outgrown its sizeLimit, if one has.
func (s *Sandbox) Overuse() string {
	for _, v := range s.volumes {
		if v.limited() && DiskUsage(v.path) > v.EmptyDir.SizeLimit.Value() {
			return fmt.Sprintf("Usage of EmptyDir volume %q exceeds the limit %q.", v.Name, v.EmptyDir.SizeLimit)
		}
	}
	return ""
}

// EmptyDirBytes is what the emptyDirs on disk take together.
func (s *Sandbox) EmptyDirBytes() (bytes int64) {
	for _, v := range s.volumes {
		if v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory {
			bytes += DiskUsage(v.path)
		}
	}
	return bytes
}

func (v *volume) limited() bool {
	dir := v.EmptyDir
	return dir != nil && dir.Medium != corev1.StorageMediumMemory && dir.SizeLimit != nil && !dir.SizeLimit.IsZero()
}

// DiskUsage counts as du -x does, while containers add and remove files.
func DiskUsage(dir string) (bytes int64) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0
	}
	defer root.Close()
	var device uint64
	linked := map[uint64]bool{}
	_ = fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, _ error) error {
		info, err := root.Lstat(path)
		if err != nil {
			return nil //nolint:nilerr // what has gone takes no space
		}
		stat := info.Sys().(*syscall.Stat_t)
		if path == "." {
			device = stat.Dev
		}
		switch {
		case stat.Dev != device && info.IsDir():
			return fs.SkipDir
		case stat.Dev != device || linked[stat.Ino]:
			return nil
		case stat.Nlink > 1 && !info.IsDir():
			linked[stat.Ino] = true
		}
		bytes += stat.Blocks * 512
		return nil
	})
	return bytes
}
