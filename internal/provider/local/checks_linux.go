package local

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/cell/cgroup"
	"github.com/cellactor/cellactor/internal/cell/network"
	"github.com/cellactor/cellactor/internal/cell/runc"
	"github.com/cellactor/cellactor/internal/provider"
)

// Checks looks at what local cells need, for this user. It changes nothing.
func Checks() []provider.Check {
	root := os.Geteuid() == 0
	checks := []provider.Check{checkRunc(), checkSeccomp(), checkKernel(root), checkNamespaces(root), checkOverlay(), checkCgroups(root)}
	if root {
		return append(checks, checkFirewall(), checkAddresses())
	}
	return append(checks, checkSubordinateIDs(), checkUserModeNetwork())
}

func warning(name string, problem error, fix string) provider.Check {
	if problem == nil {
		return provider.Check{Name: name}
	}
	return provider.Check{Name: name, Problem: problem.Error(), Fix: fix}
}

func fatal(name string, problem error, fix string) provider.Check {
	check := warning(name, problem, fix)
	check.Fatal = problem != nil
	return check
}

func checkRunc() provider.Check {
	_, err := runc.Find()
	return fatal("runc", err, "install runc, as with `apt install runc` or `go install github.com/opencontainers/runc@v1.5.3`")
}

func checkSeccomp() provider.Check {
	err := runc.CheckSeccomp()
	if err != nil {
		err = fmt.Errorf("%w, so pods that ask for a seccomp profile are refused", err)
	}
	return warning("seccomp", err, "install your distribution's runc, or one of runc's own releases")
}

func checkKernel(root bool) provider.Check {
	// pidfds came with 5.3, and overlays in user namespaces with 5.11.
	needed := 11
	if root {
		needed = 3
	}
	var major, minor int
	_, err := fmt.Sscanf(kernelRelease(), "%d.%d", &major, &minor)
	if err == nil && (major < 5 || major == 5 && minor < needed) {
		err = fmt.Errorf("this is Linux %s, and local cells need 5.3, or 5.11 without root", kernelRelease())
	}
	return fatal("kernel", err, "use a newer kernel")
}

func kernelRelease() string {
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only on a bad pointer
	return unix.ByteSliceToString(system.Release[:])
}

// checkNamespaces has a child make namespaces and change a mount in them, on its
// way to a program that does not exist.
func checkNamespaces(root bool) provider.Check {
	probe := exec.Command("/proc/self/no-such-program")
	probe.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET}
	start := probe.Start
	name, fix := "namespaces", "give this root CAP_SYS_ADMIN; in a container, that means a privileged one"
	if !root {
		start = func() error { return new(userNamespace).start(probe) }
		name, fix = "user namespaces", "run as root, or allow them with sysctl: user.max_user_namespaces above 0, and where they exist, "+
			"kernel.apparmor_restrict_unprivileged_userns=0 and kernel.unprivileged_userns_clone=1"
	}
	if err := start(); !errors.Is(err, fs.ErrNotExist) {
		return fatal(name, fmt.Errorf("this user cannot make namespaces and mount in them: %w", errors.Unwrap(err)), fix)
	}
	return provider.Check{Name: name}
}

func checkOverlay() provider.Check {
	known, err := os.ReadFile("/proc/filesystems")
	if err == nil && !strings.Contains(string(known), "\toverlay\n") {
		// The first mount loads the module.
		if _, statErr := os.Stat(filepath.Join("/lib/modules", kernelRelease(), "kernel/fs/overlayfs")); statErr != nil {
			err = errors.New("the kernel has no overlayfs")
		}
	}
	return fatal("overlayfs", err, "load it with `modprobe overlay`")
}

// PrepareDir makes a directory for containers' files, or says why it cannot hold them.
func PrepareDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	kinds := map[int64]string{unix.OVERLAYFS_SUPER_MAGIC: "overlayfs", unix.NFS_SUPER_MAGIC: "NFS", unix.ECRYPTFS_SUPER_MAGIC: "eCryptfs"}
	if kind, unfit := kinds[disk.Type]; unfit {
		return fmt.Errorf("%s is on %s, which cannot hold containers' files: choose a data directory on a local disk or a volume", dir, kind)
	}
	return nil
}

func checkCgroups(root bool) provider.Check {
	group := cgroup.Find()
	var missing []string
	if !group.Memory {
		missing = append(missing, "memory")
	}
	if !group.CPU {
		missing = append(missing, "CPU")
	}
	var err error
	if len(missing) > 0 {
		err = fmt.Errorf("this user has no cgroup for %s, so pods with such limits are refused", strings.Join(missing, " or "))
	}
	if root {
		return warning("cgroups", err, "mount /sys/fs/cgroup writable, with the memory and cpu controllers, and run outside the top group of a container")
	}
	return warning("cgroups", err, "run as root, or with cgroup v2 under `systemd-run --user --scope cellactor up`")
}

func checkSubordinateIDs() provider.Check {
	_, err := findUserNamespace()
	if err != nil {
		err = fmt.Errorf("%w, so containers can run only as their root", err)
	}
	return warning("subordinate IDs", err,
		"install uidmap, and add a free range: `sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER`")
}

func checkUserModeNetwork() provider.Check {
	err := network.CheckUserMode()
	if err != nil {
		err = fmt.Errorf("%w, so pods have only loopback", err)
	}
	return warning("pod network", err, "install passt or slirp4netns, and let this user open /dev/net/tun")
}

func checkFirewall() provider.Check {
	chains, err := network.DroppingChains()
	if err != nil {
		return fatal("firewall", fmt.Errorf("nftables cannot be used: %w", err), "load it with `modprobe nf_tables`, and give this root CAP_NET_ADMIN")
	}
	if len(chains) > 0 {
		err = fmt.Errorf("the chain %s drops forwarded traffic, so pods may reach only this machine", strings.Join(chains, " and the chain "))
	}
	return warning("firewall", err,
		"accept pods' links there, as with `iptables -I FORWARD -i cellactor+ -j ACCEPT; iptables -I FORWARD -o cellactor+ -j ACCEPT`")
}

func checkAddresses() provider.Check {
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		// The host's ends of pods' links have addresses without a network.
		if prefix, bad := netip.ParsePrefix(address.String()); bad == nil && !prefix.IsSingleIP() && prefix.Overlaps(network.Subnet) {
			err = fmt.Errorf("this machine's network %s overlaps %s, where pods get their addresses, so a pod may hide one of its hosts", prefix, network.Subnet)
		}
	}
	return warning("pod addresses", err, "run without root, where pods have no addresses on this machine")
}
