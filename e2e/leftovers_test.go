//go:build e2e && linux

package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"

	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

func TestTheLeftoverCheckSeesARunningPod(t *testing.T) {
	onSite(t, func(s *site) {
		testbed.NeedRoot(s)
		s.up()
		s.awaitNoLeftovers()
		s.startCounter("web")
		until(s, func() (unseen error) {
			for kind, found := range s.footprint() {
				if len(found) == 0 {
					unseen = errors.Join(unseen, fmt.Errorf("the check sees no %s", kind))
				}
			}
			return unseen
		})
		s.run("delete", "pod", "web").ok()
		s.awaitNoCells()
	})
}

// awaitNoCells requires that the controller and the machine agree that all
// cells are gone.
func (s *site) awaitNoCells() {
	s.Helper()
	until(s, func() error {
		if nodes := s.nodes(); len(nodes) > 0 {
			return fmt.Errorf("nodes are left: %s", encode(s, nodes))
		}
		return nil
	})
	s.awaitNoLeftovers()
}

func (s *site) awaitNoLeftovers() {
	s.Helper()
	until(s, func() (left error) {
		for kind, found := range s.footprint() {
			if len(found) > 0 {
				left = errors.Join(left, fmt.Errorf("%s are left: %q", kind, found))
			}
		}
		return left
	})
}

// footprint lists, by kind, all on the site but the test and its controller.
func (s *site) footprint() map[string][]string {
	s.Helper()
	return map[string][]string{
		"cell directories": glob(s.data.Cells(), "cell-*"),
		"processes":        s.unknownProcesses(),
		"mounts":           s.mounts(),
		"namespaces":       foreignNamespaces(),
		"cgroups":          cgroupsOf(s.data),
		"links":            s.links(),
		"nftables tables":  s.tables(),
	}
}

// cgroupsOf goes by the names that the local provider gives, because all tests
// share the machine's hierarchies.
func cgroupsOf(data datadir.Dir) (found []string) {
	place := sha256.Sum256([]byte(data.Cells()))
	for _, dir := range cgroup.FindParent().Group.Dirs {
		found = append(found, glob(dir, fmt.Sprintf("cellactor-%x-*", place[:4]))...)
	}
	return found
}

func (s *site) unknownProcesses() (found []string) {
	known := []int{1, os.Getpid()}
	for _, p := range append(slices.Clone(s.companions), s.controller) {
		if p != nil && p.running() {
			known = append(known, p.command.Process.Pid)
		}
	}
	for _, pid := range processes() {
		if !slices.Contains(known, pid) {
			found = append(found, fmt.Sprint(pid, " ", commandLine(pid)))
		}
	}
	return found
}

// mounts looks into the mount namespace of every process.
func (s *site) mounts() []string {
	found := map[string]bool{}
	for _, path := range glob("/proc/[0-9]*/mountinfo") {
		table, _ := os.ReadFile(path) // the process may have ended
		for line := range strings.Lines(string(table)) {
			if strings.Contains(line, s.home) {
				found[strings.Fields(line)[4]] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// foreignNamespaces finds those that a thread or an open file keeps alive. One
// that a mount keeps shows among the mounts.
func foreignNamespaces() []string {
	found := map[string]bool{}
	for _, path := range slices.Concat(glob("/proc/[0-9]*/task/*/ns/*"), glob("/proc/[0-9]*/fd/*")) {
		target, _ := os.Readlink(path) // the process may have ended
		if kind, _, ok := strings.Cut(target, ":["); ok {
			if own, err := os.Readlink("/proc/1/ns/" + kind); err == nil && own != target {
				found[target] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func (s *site) links() (names []string) {
	s.Helper()
	links, err := netlink.LinkList()
	if errors.Is(err, netlink.ErrDumpInterrupted) {
		return s.links()
	}
	testbed.Must(s, err)
	for _, link := range links {
		// Some kernels give each new namespace tunnel devices beside loopback.
		if link.Type() == "veth" || link.Type() == "bridge" || link.Type() == "tuntap" {
			names = append(names, link.Attrs().Name)
		}
	}
	return names
}

func (s *site) tables() (names []string) {
	s.Helper()
	tables, err := new(nftables.Conn).ListTables()
	testbed.Must(s, err)
	for _, table := range tables {
		names = append(names, table.Name)
	}
	return names
}

// processes gives the IDs in the test's PID namespace, the oldest first.
func processes() (pids []int) {
	for _, path := range glob("/proc/[0-9]*") {
		if pid, err := strconv.Atoi(filepath.Base(path)); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// commandLine is empty for a process that has ended.
func commandLine(pid int) string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.ReplaceAll(string(line), "\x00", " ")
}

func glob(parts ...string) []string {
	paths, _ := filepath.Glob(filepath.Join(parts...)) // only a bad pattern fails
	return paths
}
