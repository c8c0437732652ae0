package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// prepareHostPath makes the path if its type says so, and checks that it is of that type.
func prepareHostPath(source *corev1.HostPathVolumeSource) error {
	kind := ptr.Deref(source.Type, corev1.HostPathUnset)
	info, err := os.Stat(source.Path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && (kind == corev1.HostPathUnset || kind == corev1.HostPathDirectoryOrCreate):
		return os.MkdirAll(source.Path, 0o755)
	case missing && kind == corev1.HostPathFileOrCreate:
		return touch(source.Path)
	case err != nil && !missing:
		return err
	}
	want, checked := map[corev1.HostPathType]struct {
		mode fs.FileMode
		name string
	}{
		corev1.HostPathDirectory: {fs.ModeDir, "directory"}, corev1.HostPathDirectoryOrCreate: {fs.ModeDir, "directory"},
		corev1.HostPathFile: {0, "file"}, corev1.HostPathFileOrCreate: {0, "file"},
		corev1.HostPathSocket:   {fs.ModeSocket, "socket file"},
		corev1.HostPathCharDev:  {fs.ModeDevice | fs.ModeCharDevice, "character device"},
		corev1.HostPathBlockDev: {fs.ModeDevice, "block device"},
	}[kind]
	if checked && (err != nil || info.Mode().Type() != want.mode) {
		return fmt.Errorf("hostPath type check failed: %s is not a %s", source.Path, want.name)
	}
	return nil
}

func touch(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}
