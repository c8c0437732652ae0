package runc

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/cellactor/cellactor/internal/cell/cgroup"
	"github.com/cellactor/cellactor/internal/cell/idmap"
	"github.com/cellactor/cellactor/internal/cell/kubelet"
)

// The defaults that a container gets from containerd under a kubelet.
var (
	capabilities = []string{
		"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
		"CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
	}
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
	// Namespaces are joined. The container gets its own for processes and mounts.
	Namespaces []specs.LinuxNamespace
	Mounts     []specs.Mount
	Cgroup     cgroup.Group
	IDs        idmap.Map
}

func (c Config) spec() specs.Spec {
	namespaces := slices.Concat(c.Namespaces, []specs.LinuxNamespace{{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}})
	if c.Cgroup.Unified {
		namespaces = append(namespaces, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	}
	return specs.Spec{
		Version: "1.0.2",
		Root:    &specs.Root{Path: c.Root},
		Process: &specs.Process{
			Args: c.Process.Args, Env: c.Process.Env, Cwd: c.Process.Dir, User: c.User.User,
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Mounts: append(c.kernelMounts(), c.Mounts...),
		Linux: &specs.Linux{
			Namespaces: namespaces, MaskedPaths: maskedPaths, ReadonlyPaths: readOnlyPaths,
			CgroupsPath: c.Cgroup.Path, Resources: c.resources(),
		},
	}
}

func (c Config) kernelMounts() []specs.Mount {
	mount := func(kind, destination string, options ...string) specs.Mount {
		return specs.Mount{Destination: destination, Type: kind, Source: kind, Options: append(options, "nosuid")}
	}
	terminals := mount("devpts", "/dev/pts", "noexec", "newinstance", "ptmxmode=0666", "mode=0620")
	if c.IDs.HasGID(ttyGroup) {
		terminals.Options = append(terminals.Options, "gid=5")
	}
	return []specs.Mount{
		mount("proc", "/proc", "noexec", "nodev"),
		mount("tmpfs", "/dev", "strictatime", "mode=755", "size=65536k"),
		terminals,
		mount("mqueue", "/dev/mqueue", "noexec", "nodev"),
		mount("sysfs", "/sys", "noexec", "nodev", "ro"),
		mount("cgroup", "/sys/fs/cgroup", "noexec", "nodev", "relatime", "ro"),
	}
}

func (c Config) resources() *specs.LinuxResources {
	resources := &specs.LinuxResources{}
	// runc adds the few devices that every container has. In a user namespace
	// the kernel lets no others be made.
	if !c.IDs.Rootless() {
		resources.Devices = []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}}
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
