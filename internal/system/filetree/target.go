package filetree

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// CheckTarget refuses a local path that goes through a symbolic link below the working directory. An earlier download
// may have made that link, to send the next one elsewhere. Other links, such as a system's /tmp, are followed.
func CheckTarget(target string) error {
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	below := filepath.Clean(target)
	if filepath.IsAbs(target) && here != filepath.Dir(here) {
		below, _ = filepath.Rel(here, target) // A path on another volume gives "", which is not local.
	}
	for ; filepath.IsLocal(below) && below != Top; below = filepath.Dir(below) {
		if info, err := os.Lstat(below); err == nil && info.Mode().Type() == fs.ModeSymlink {
			return fmt.Errorf("%s is a symbolic link, which a pod may have made; remove it, or name the place that it leads to", below)
		}
	}
	return nil
}
