// Package disk says how full a disk is, and how much of it must stay free.
// The controller and the agents that share a disk go by the same floor.
package disk

import (
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	minFloor  = 16 << 20
	maxFloor  = 1 << 30
	maxMargin = 64 << 20
)

// Space is the size of a file system, and what an ordinary user may still write to it.
type Space struct {
	Size, Free         int64
	Inodes, FreeInodes int64
}

// Stat measures the file system that holds path.
func Stat(path string) (Space, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(path, &fs); err != nil {
		return Space{}, fmt.Errorf("measuring the disk of %s: %w", path, err)
	}
	block := int64(fs.Bsize) //nolint:unconvert // Its type differs between systems.
	return Space{
		Size:       int64(fs.Blocks) * block,
		Free:       int64(fs.Bavail) * block,
		Inodes:     int64(fs.Files),
		FreeInodes: int64(fs.Ffree),
	}, nil
}

// Floor is the free space that only the log and an agent's own state may use:
// a tenth of the disk, from 16 MiB to 1 GiB.
func (s Space) Floor() int64 {
	return min(max(s.Size/10, minFloor), maxFloor)
}

// Room is what anything else may still write. It is negative under pressure.
func (s Space) Room() int64 {
	return s.Free - s.Floor()
}

// Threshold is the free space under which nothing new is taken, and agents make room. It lies
// a little above the floor, so that the pods which are running can still store their output.
func (s Space) Threshold() int64 {
	return s.Floor() + min(s.Floor()/2, maxMargin)
}

// RoomForNew is what may be written before the threshold is reached.
func (s Space) RoomForNew() int64 {
	return s.Free - s.Threshold()
}

// Crowded reports whether the disk is past its threshold, or short of inodes.
func (s Space) Crowded() bool {
	return s.RoomForNew() < 0 || s.ShortOfInodes()
}

// ShortOfInodes reports whether under a twentieth of the inodes, and under 50,000, are free.
// A file system that makes inodes as it goes reports none, and is never short.
func (s Space) ShortOfInodes() bool {
	return s.FreeInodes < s.inodeFloor()
}

// Critical reports whether half of the floor is used up, or half of the inodes that were left when they ran short.
func (s Space) Critical() bool {
	return s.Free < s.Floor()/2 || s.FreeInodes < s.inodeFloor()/2
}

func (s Space) inodeFloor() int64 { return min(s.Inodes/20, 50_000) }

// Pressed reports whether the disk is under pressure, for bytes or for inodes.
func (s Space) Pressed() bool {
	return s.Room() < 0 || s.ShortOfInodes()
}
