//go:build e2e && linux

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider"
)

// rackAddress gives the address of the nth machine on a rack. The controller's is the first.
func rackAddress(n int) string { return fmt.Sprint("198.51.100.", n) }

// A rack is a site with a switch, and hosts that each have a network of their own.
type rack struct {
	*site
	config config.Config
	bridge *netlink.Bridge
	hosts  []*host
}

func onRack(t *testing.T, test func(*rack)) {
	t.Helper()
	testbed.Apart(t, func() {
		testbed.NeedRoot(t)
		r := &rack{site: newBareSite(t), config: config.Default(), bridge: &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}}
		r.config.Provider, r.config.Health.Heartbeat.Duration = provider.None, 500*time.Millisecond
		r.bridge.Name, r.witness.host = "switch", rackAddress(1)
		testbed.Must(t, errors.Join(netlink.LinkAdd(r.bridge), raise(r.bridge.Name, rackAddress(1))))
		// This comes before the cleanups, since down needs the hosts.
		defer r.dismantle()
		test(r)
	})
}

func raise(name, address string) error {
	link, err := netlink.LinkByName(name)
	if err == nil && address != "" {
		err = netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(address), Mask: net.CIDRMask(24, 32)}})
	}
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(link)
}

func (r *rack) up() {
	r.Helper()
	r.site.up("--config", r.write("config.json", encode(r, r.config)), "--listen", "0.0.0.0:4222")
}

func (r *rack) token(args ...string) string {
	r.Helper()
	made := r.run(append([]string{"token"}, args...)...).exits(0)
	equal(r, "the token's warnings", made.stderr, "")
	return strings.TrimSpace(made.stdout)
}

// dismantle requires that a down leaves nothing on any host, and that each can then leave.
func (r *rack) dismantle() {
	failed := r.Failed()
	r.takeDown()
	for _, h := range r.hosts {
		if h.agent != nil {
			h.agent.kill()
		}
		said, _ := os.ReadFile(filepath.Join(h.dir, "keeper", "keeper.log"))
		if failed && h.agent != nil {
			r.Logf("the agent at %s said:\n%s\nits keeper said:\n%s", h.address, &h.agent.stderr, said)
		}
		equal(r, "what down left at "+h.address, strings.Join(h.remains(), " "), "")
		if left := h.runAgent("--leave"); left.code != 0 {
			r.Error(left)
		}
		testbed.Must(r, netlink.LinkDel(h.cable))
	}
	testbed.Must(r, netlink.LinkDel(r.bridge))
}

// A host is a machine on a rack. Its files and its processes are among the test's.
type host struct {
	*rack
	address, dir string
	network      testbed.Namespace
	// cable is the switch's end of its link.
	cable *netlink.Veth
	agent *process
}

// addHost gives one with no agent yet.
func (r *rack) addHost() *host {
	r.Helper()
	n := len(r.hosts) + 2
	h := &host{rack: r, address: rackAddress(n), dir: filepath.Join(r.home, fmt.Sprint("host-", n), "agent")}
	h.network, h.cable = plugIn(r, r.bridge, n)
	r.hosts = append(r.hosts, h)
	var registry net.Listener
	testbed.Must(r, h.network.Do(func() (err error) {
		// Only on loopback may a registry do without TLS.
		registry, err = net.Listen("tcp4", r.registry.Host)
		return err
	}))
	r.Cleanup(func() { registry.Close() })
	go relay(registry, r.registry.Host)
	return h
}

// plugIn gives the network of the nth machine, and the switch's end of its cable.
func plugIn(t testing.TB, bridge *netlink.Bridge, n int) (testbed.Namespace, *netlink.Veth) {
	t.Helper()
	network, cable := testbed.NewNamespace(t), netlink.NewVeth(netlink.NewLinkAttrs())
	namespace, err := os.Open(string(network))
	testbed.Must(t, err)
	defer namespace.Close()
	cable.Name, cable.MasterIndex = fmt.Sprint("port", n), bridge.Index
	cable.PeerName, cable.PeerNamespace = "eth0", netlink.NsFd(namespace.Fd())
	testbed.Must(t, errors.Join(netlink.LinkAdd(cable), netlink.LinkSetUp(cable)))
	testbed.Must(t, network.Do(func() error { return errors.Join(raise("lo", ""), raise("eth0", rackAddress(n))) }))
	return network, cable
}

func relay(listener net.Listener, to string) {
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // Either side may hang up.
		to.Close()
	}
	for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
		if far, err := net.Dial("tcp4", to); err != nil {
			near.Close()
		} else {
			go pass(near, far)
			go pass(far, near)
		}
	}
}

// join adds a host, and returns when its node is Ready.
func (r *rack) join(name string, args ...string) *host {
	r.Helper()
	h := r.addHost()
	h.start(append(args, "--token", r.token("--node", name))...)
	r.awaitReady(name, corev1.ConditionTrue)
	return h
}

func (h *host) agentCommand(args ...string) *exec.Cmd {
	return h.command(h.program, append([]string{"agent", "--data-dir", filepath.Dir(h.dir)}, args...)...)
}

func (h *host) launch(command *exec.Cmd) (p *process) {
	h.Helper()
	testbed.Must(h, h.network.Do(func() error {
		p = start(h, command)
		return nil
	}))
	h.Cleanup(p.kill)
	return p
}

func (h *host) start(args ...string) {
	h.Helper()
	h.agent = h.launch(h.agentCommand(args...))
	h.agent.awaitOutput(agentRuns)
}

// runAgent is for one that is expected to end.
func (h *host) runAgent(args ...string) result {
	h.Helper()
	return h.launch(h.agentCommand(args...)).wait()
}

type shimRecord struct {
	PID    int
	Cgroup cgroup.Group
}

// shim is zero while there is none.
func (h *host) shim() (record shimRecord) {
	h.Helper()
	if text, err := os.ReadFile(filepath.Join(h.dir, "keeper", "keeper.json")); err == nil {
		record = decode[shimRecord](h, string(text))
	}
	return record
}

// remains lists what the host has of any pod.
func (h *host) remains() []string {
	h.Helper()
	left := glob(h.dir, "pods", "*")
	for _, dir := range h.shim().Cgroup.Dirs {
		left = append(left, glob(dir, "pod*")...)
	}
	testbed.Must(h, h.network.Do(func() error {
		links, linkErr := netlink.LinkList()
		for _, link := range links {
			if name := link.Attrs().Name; strings.HasPrefix(name, "cellactor") {
				left = append(left, name)
			}
		}
		tables, tableErr := new(nftables.Conn).ListTables()
		for _, table := range tables {
			left = append(left, "table "+table.Name)
		}
		return errors.Join(linkErr, tableErr)
	}))
	return left
}

func (s *site) awaitGone(pid int) {
	s.Helper()
	testbed.Eventually(s, fmt.Sprintf("process %d is gone", pid), func() bool { return !slices.Contains(processes(), pid) })
}

func (s *site) awaitNode(name, what string, holds func(*corev1.Node) bool) (node *corev1.Node) {
	s.Helper()
	until(s, func() error {
		nodes := s.nodes()
		at := slices.IndexFunc(nodes, func(node corev1.Node) bool { return node.Name == name && holds(&node) })
		if at < 0 {
			return fmt.Errorf("%s is not %s: %s", name, what, encode(s, nodes))
		}
		node = &nodes[at]
		return nil
	})
	return node
}

func (s *site) awaitReady(name string, want corev1.ConditionStatus) *corev1.Node {
	s.Helper()
	return s.awaitNode(name, "Ready="+string(want), func(node *corev1.Node) bool { return node.Status.Conditions[0].Status == want })
}
