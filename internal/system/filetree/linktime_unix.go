//go:build unix

package filetree

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// setLinkTime is not Chtimes, which would follow the link.
func setLinkTime(root *os.Root, name string, at time.Time) error {
	dir, err := root.Open(Top)
	if err != nil {
		return err
	}
	defer dir.Close()
	stamp, err := unix.TimeToTimespec(at)
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(int(dir.Fd()), name, []unix.Timespec{stamp, stamp}, unix.AT_SYMLINK_NOFOLLOW)
}
