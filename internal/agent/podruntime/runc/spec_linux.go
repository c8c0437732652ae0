package runc

import (
	"os"
	"path"
	"slices"
	"strconv"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/agent/podruntime/idmap"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/system/durable"
)

// The defaults that a container gets from containerd under a kubelet.
var (
	maskedPaths = []string{
		"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
		"/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
		"/sys/devices/virtual/powercap", "/sys/firmware",
	}
	readOnlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
)

const ttyGroup = 5

// A Config is one run of a container.
type Config struct {
	Root      string
	Process   kubelet.Process
	User      User
	Resources kubelet.Resources
	Security  Security
	// OOMScore is never set below this process's own.
	OOMScore int
	// ProcessRlimit lowers RLIMIT_NPROC, unless it is 0.
	ProcessRlimit uint64
	// Namespaces are joined, or made if they have no path. Of a kind that is left
	// out, the container shares this process's, except that its mounts are its own.
	Namespaces []specs.LinuxNamespace
	Mounts     []specs.Mount
	Cgroup     cgroup.Group
	IDs        idmap.Map
	// AddDevices, if set, adds devices and all that they need to the finished spec.
	AddDevices func(*specs.Spec) error
}

func (c Config) spec() specs.Spec {
	linux := &specs.Linux{
		Namespaces:  slices.Concat(c.Namespaces, []specs.LinuxNamespace{{Type: specs.MountNamespace}}),
		CgroupsPath: c.Cgroup.Path, Resources: c.resources(), Seccomp: c.Security.seccomp, Devices: c.Security.devices,
	}
	if c.Cgroup.Unified && !c.Security.Privileged {
		linux.Namespaces = append(linux.Namespaces, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	}
	if !c.Security.Privileged {
		linux.MaskedPaths, linux.ReadonlyPaths = maskedPaths, readOnlyPaths
	}
	if slices.ContainsFunc(c.Mounts, func(m specs.Mount) bool { return slices.Contains(m.Options, "rshared") }) {
		linux.RootfsPropagation = "rshared"
	}
	held := c.Security.held
	return specs.Spec{
		Version: "1.0.2",
		Root:    &specs.Root{Path: c.Root, Readonly: c.Security.ReadOnlyRoot},
		Process: &specs.Process{
			Args: c.Process.Args, Env: c.Process.Env, Cwd: c.Process.Dir, User: c.User,
			Capabilities:    &specs.LinuxCapabilities{Bounding: held, Effective: held, Permitted: held},
			OOMScoreAdj:     new(max(c.OOMScore, ownOOMScore())),
			NoNewPrivileges: c.Security.NoNewPrivileges,
			Rlimits:         c.rlimits(),
		},
		Mounts: append(c.kernelMounts(), c.Mounts...),
		Linux:  linux,
	}
}

func (c Config) rlimits() []specs.POSIXRlimit {
	var own unix.Rlimit
	if c.ProcessRlimit == 0 || unix.Getrlimit(unix.RLIMIT_NPROC, &own) != nil {
		return nil
	}
	limit := min(c.ProcessRlimit, own.Max)
	return []specs.POSIXRlimit{{Type: "RLIMIT_NPROC", Soft: limit, Hard: limit}}
}

// ownOOMScore is the lowest score that can be had without a privilege.
var ownOOMScore = sync.OnceValue(func() int {
	score, _ := strconv.Atoi(durable.ReadLine("/proc/self/oom_score_adj"))
	return score
})

// has reports whether the container has a namespace of the kind, other than this process's.
func (c Config) has(kind specs.LinuxNamespaceType) bool {
	return slices.ContainsFunc(c.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == kind })
}

// kernelMounts leaves out what one of the container's own mounts replaces.
func (c Config) kernelMounts() []specs.Mount {
	mount := func(kind, destination string, options ...string) specs.Mount {
		return specs.Mount{Destination: destination, Type: kind, Source: kind, Options: append(options, "nosuid")}
	}
	terminals := mount("devpts", "/dev/pts", "noexec", "newinstance", "ptmxmode=0666", "mode=0620")
	if c.IDs.HasGID(ttyGroup) {
		terminals.Options = append(terminals.Options, "gid=5")
	}
	access := "ro"
	if c.Security.Privileged {
		access = "rw"
	}
	mounts := []specs.Mount{
		mount("proc", "/proc", "noexec", "nodev"),
		mount("tmpfs", "/dev", "strictatime", "mode=755", "size=65536k"),
		terminals,
	}
	// A user namespace cannot mount the file systems of namespaces that it does not own.
	if c.has(specs.IPCNamespace) || !c.IDs.Rootless() {
		mounts = append(mounts, mount("mqueue", "/dev/mqueue", "noexec", "nodev"))
	}
	if c.has(specs.NetworkNamespace) || !c.IDs.Rootless() {
		mounts = append(mounts, mount("sysfs", "/sys", "noexec", "nodev", access),
			mount("cgroup", "/sys/fs/cgroup", "noexec", "nodev", "relatime", access))
	} else {
		mounts = append(mounts, specs.Mount{Destination: "/sys", Type: "bind", Source: "/sys", Options: []string{"rbind", "rprivate", "rro"}})
	}
	return slices.DeleteFunc(mounts, func(kernel specs.Mount) bool {
		return slices.ContainsFunc(c.Mounts, func(own specs.Mount) bool {
			return own.Destination == kernel.Destination || own.Destination == "/dev" && path.Dir(kernel.Destination) == "/dev"
		})
	})
}

func (c Config) resources() *specs.LinuxResources {
	resources := &specs.LinuxResources{}
	// runc adds the few devices that every container has. In a user namespace
	// the kernel lets no others be made.
	if !c.IDs.Rootless() {
		resources.Devices = []specs.LinuxDeviceCgroup{{Allow: c.Security.Privileged, Access: "rwm"}}
	}
	if c.Cgroup.CPU {
		resources.CPU = &specs.LinuxCPU{Shares: &c.Resources.CPUShares}
		if c.Resources.CPUQuota > 0 {
			resources.CPU.Quota, resources.CPU.Period = &c.Resources.CPUQuota, new(uint64(kubelet.CPUPeriod))
		}
	}
	if limit := &c.Resources.MemoryBytes; *limit > 0 {
		resources.Memory = &specs.LinuxMemory{Limit: limit}
		if c.Cgroup.Swap {
			resources.Memory.Swap = limit // memory and swap together, so no swap
		}
		if c.Cgroup.Unified {
			resources.Unified = map[string]string{"memory.oom.group": "1"}
		}
	}
	return resources
}

// Bind shows source in a container. It repeats the restrictions of the source's
// file system, which a user namespace is not allowed to lift.
func Bind(source, destination string, readOnly bool) (specs.Mount, error) {
	mount := specs.Mount{Destination: destination, Type: "bind", Source: source, Options: []string{"rbind", "rprivate"}}
	if !readOnly {
		return mount, nil
	}
	var fs unix.Statfs_t
	if err := unix.Statfs(source, &fs); err != nil {
		return mount, &os.PathError{Op: "statfs", Path: source, Err: err}
	}
	for option, flag := range map[string]int64{"nosuid": unix.ST_NOSUID, "nodev": unix.ST_NODEV, "noexec": unix.ST_NOEXEC} {
		if fs.Flags&flag != 0 {
			mount.Options = append(mount.Options, option)
		}
	}
	mount.Options = append(mount.Options, "ro")
	return mount, nil
}
