//go:build !linux

package durable

import "golang.org/x/sys/unix"

// SyncFilesystem syncs every file system, since only Linux can single one out.
func SyncFilesystem(string) error { return unix.Sync() }
