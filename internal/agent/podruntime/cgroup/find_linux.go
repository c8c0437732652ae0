package cgroup

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const mountPoint = "/sys/fs/cgroup"

// Find gives a group under which this process and its children may make their
// own, or the zero Group. It must not be removed: it is somebody else's.
func Find() Group {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return Group{}
	}
	own := parseMembership(string(membership))
	var fs unix.Statfs_t
	if unix.Statfs(mountPoint, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
		return findUnified(mountPoint, own[""], writable)
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return Group{}
	}
	return findSplit(mounts, own)
}

// parseMembership gives a process's group by controller; version 2's is under "".
func parseMembership(text string) map[string]string {
	own := map[string]string{}
	for line := range strings.Lines(text) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				own[controller] = fields[2]
			}
		}
	}
	return own
}

// findUnified takes the highest ancestor that may be written: the root for root,
// and for others what systemd has delegated. The process's own group will not
// do, because a group that holds processes cannot hand controllers down.
func findUnified(root, own string, writable func(string) bool) Group {
	var found Group
	for group := path.Dir(own); path.IsAbs(group) && writable(filepath.Join(root, group)); group = path.Dir(group) {
		found = Group{Path: group, Dirs: []string{filepath.Join(root, group)}, Unified: true}
		if group == "/" {
			break
		}
	}
	if found.Path == "" {
		return Group{Unified: true}
	}
	// The top of a container's cgroup namespace has a type and holds processes.
	if own == "/" && exists(filepath.Join(root, "cgroup.type")) {
		return found
	}
	available, _ := os.ReadFile(filepath.Join(found.Dirs[0], "cgroup.controllers")) // unreadable means none
	controllers := strings.Fields(string(available))
	found.Memory, found.CPU = slices.Contains(controllers, "memory"), slices.Contains(controllers, "cpu")
	found.Pids = slices.Contains(controllers, "pids")
	found.Swap = found.Memory && exists(filepath.Join(root, own, "memory.swap.max"))
	return found
}

// findSplit takes the process's own group in each hierarchy, which is what runc
// makes of a relative path.
func findSplit(mounts []*mountinfo.Info, own map[string]string) Group {
	var found Group
	for _, mount := range mounts {
		controllers := strings.Split(mount.VFSOptions, ",")
		if mount.FSType == "cgroup2" {
			controllers = []string{""}
		}
		i := slices.IndexFunc(controllers, func(c string) bool { return own[c] != "" })
		if i < 0 || !strings.HasPrefix(mount.Mountpoint, mountPoint) {
			continue
		}
		within, err := filepath.Rel(mount.Root, own[controllers[i]])
		dir := filepath.Join(mount.Mountpoint, within)
		if err != nil || !writable(dir) {
			continue
		}
		found.Dirs = append(found.Dirs, dir)
		found.Memory = found.Memory || slices.Contains(controllers, "memory")
		found.Pids = found.Pids || slices.Contains(controllers, "pids")
		found.Swap = found.Swap || exists(filepath.Join(dir, "memory.memsw.limit_in_bytes"))
		found.CPU = found.CPU || exists(filepath.Join(dir, "cpu.cfs_quota_us"))
	}
	return found
}

func writable(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil
}

func exists(path string) bool { return unix.Access(path, unix.F_OK) == nil }
