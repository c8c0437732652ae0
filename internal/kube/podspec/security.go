package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Capabilities are Linux's, without the prefix CAP_, in the order of their numbers.
var Capabilities = strings.Fields(`CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP
	LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO
	SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE
	AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON
	BPF CHECKPOINT_RESTORE`)

// IsPrivileged reports whether the container asks for privileged: true.
func IsPrivileged(c corev1.Container) bool {
	return c.SecurityContext != nil && IsTrue(c.SecurityContext.Privileged)
}

// IsTrue reads an optional flag whose default is false.
func IsTrue(flag *bool) bool { return flag != nil && *flag }

// SysctlName gives a sysctl's name with dots. Where the first separator is a
// slash, dots and slashes have changed places.
func SysctlName(name string) string {
	if i := strings.IndexAny(name, "./"); i < 0 || name[i] == '.' {
		return name
	}
	return swapSeparators.Replace(name)
}

// SysctlPath gives a sysctl's file under /proc/sys.
func SysctlPath(name string) string { return swapSeparators.Replace(SysctlName(name)) }

var swapSeparators = strings.NewReplacer(".", "/", "/", ".")

// IsNetworkSysctl reports whether the sysctl belongs to a network namespace.
func IsNetworkSysctl(name string) bool { return strings.HasPrefix(SysctlName(name), "net.") }

// IsIPCSysctl reports whether the sysctl belongs to an IPC namespace.
func IsIPCSysctl(name string) bool {
	name = SysctlName(name)
	return strings.HasPrefix(name, "fs.mqueue.") || slices.Contains([]string{
		"kernel.sem", "kernel.shmall", "kernel.shmmax", "kernel.shmmni", "kernel.shm_rmid_forced",
		"kernel.msgmax", "kernel.msgmnb", "kernel.msgmni",
	}, name)
}
