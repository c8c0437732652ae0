package durable

import (
	"os"

	"golang.org/x/sys/unix"
)

// SyncFilesystem syncs all files on the file system of a path, which is quicker than syncing many one by one.
func SyncFilesystem(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
