package tree

import "golang.org/x/sys/unix"

// Usage is what some files take of their disk.
type Usage struct{ Bytes, Inodes int64 }

// Plus gives both together.
func (u Usage) Plus(other Usage) Usage { return Usage{u.Bytes + other.Bytes, u.Inodes + other.Inodes} }

// UsageOf gives what one file takes.
func UsageOf(stat *unix.Stat_t) Usage { return Usage{Bytes: stat.Blocks * 512, Inodes: 1} }

// Measure counts as du -x does, while containers add and remove files.
func Measure(path string) Usage {
	m := meter{linked: map[uint64]bool{}}
	if unix.Lstat(path, &m.top) == nil {
		walk(unix.AT_FDCWD, path, &m)
	}
	return m.total
}

type meter struct {
	top unix.Stat_t
	// linked has the files with several names that have been counted.
	linked map[uint64]bool
	total  Usage
}

func (m *meter) enter(dir int, name string) bool {
	var stat unix.Stat_t
	if unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Dev != m.top.Dev || m.linked[stat.Ino] {
		return false
	}
	isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	if stat.Nlink > 1 && !isDir {
		m.linked[stat.Ino] = true
	}
	m.total = m.total.Plus(UsageOf(&stat))
	return isDir
}

func (*meter) leave(int, string, error) {}
