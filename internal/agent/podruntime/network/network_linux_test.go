package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Isolate(m)) }

type pod struct {
	testbed.Namespace
	*Attachment
}

func attach(t *testing.T, owner string) pod {
	t.Helper()
	p := pod{Namespace: testbed.NewNamespace(t)}
	var err error
	p.Attachment, err = Attach(t.Context(), Options{Mode: Routed, Namespace: string(p.Namespace), Owner: owner, Log: slog.Default()})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, p.Detach(context.Background())) })
	return p
}

const host = testbed.Namespace("/proc/self/ns/net")

// reply is what an address answers, or "" if there is no way there.
func reply(from testbed.Namespace, address string, timeout time.Duration) string {
	var answer []byte
	_ = from.Do(func() error {
		conn, err := net.DialTimeout("tcp4", address, timeout)
		if err == nil {
			defer conn.Close()
			answer, err = io.ReadAll(conn)
		}
		return err
	})
	return strings.TrimSpace(string(answer))
}

func wantSeenAs(t *testing.T, from testbed.Namespace, address, want string) {
	t.Helper()
	if got := reply(from, address, testbed.Timeout); got != want {
		t.Errorf("%s saw a connection from %q, want %q", address, got, want)
	}
}

// wantBlocked can miss a fault on a slow machine, but cannot invent one.
func wantBlocked(t *testing.T, from testbed.Namespace, address string) {
	t.Helper()
	if reply(from, address, 300*time.Millisecond) != "" {
		t.Errorf("%s can be reached", address)
	}
}

func serveIn(t *testing.T, p pod) (address string) {
	testbed.Must(t, p.Do(func() error {
		address = p.Address.String() + ":" + testbed.ServePeers(t, "0.0.0.0")
		return nil
	}))
	return address
}

func TestWhoReachesWhom(t *testing.T) {
	outside := testbed.NewOutside(t)
	testbed.Must(t, setForwarding(testbed.Uplink, false))
	a, b := attach(t, "a"), attach(t, "b")
	server := serveIn(t, b)
	wantSeenAs(t, a.Namespace, testbed.OutsideAddress+":80", testbed.HostAddress)
	wantSeenAs(t, a.Namespace, server, a.Address.String())
	wantSeenAs(t, host, server, gateway.String())

	testbed.Must(t, outside.Do(func() error { return netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(testbed.HostAddress)}) }))
	wantBlocked(t, outside, server)
}

func TestTheHostBlocksLinkLocalAddressesWhateverThePodsRoutes(t *testing.T) {
	testbed.NewOutside(t)
	p := attach(t, "a")
	target := testbed.OutsideLinkLocal + ":80"
	wantSeenAs(t, host, target, testbed.HostAddress)
	wantBlocked(t, p.Namespace, target)
	testbed.Must(t, p.Do(func() error {
		return netlink.RouteDel(&netlink.Route{Dst: ipNet(linkLocal), Type: unix.RTN_UNREACHABLE})
	}))
	wantBlocked(t, p.Namespace, target)
}

// firstToArrive sends a doubtful datagram and then an honest one to the host.
func firstToArrive(t *testing.T, p pod, from, to netip.Addr) string {
	t.Helper()
	listener, err := net.ListenUDP("udp4", nil)
	testbed.Must(t, err)
	defer listener.Close()
	send := func(text string, from, to netip.Addr) error {
		conn, err := net.DialUDP("udp4", &net.UDPAddr{IP: from.AsSlice()},
			&net.UDPAddr{IP: to.AsSlice(), Port: listener.LocalAddr().(*net.UDPAddr).Port})
		if err != nil {
			return err
		}
		_, err = conn.Write([]byte(text))
		return errors.Join(err, conn.Close())
	}
	testbed.Must(t, p.Do(func() error { return errors.Join(send("doubtful", from, to), send("honest", p.Address, gateway)) }))
	buffer := make([]byte, 16)
	testbed.Must(t, listener.SetDeadline(time.Now().Add(testbed.Timeout)))
	n, err := listener.Read(buffer)
	testbed.Must(t, err)
	return string(buffer[:n])
}

func TestAPodCannotPassForAnother(t *testing.T) {
	a, b := attach(t, "a"), attach(t, "b")
	testbed.Must(t, a.Do(func() error {
		link, err := netlink.LinkByName(podInterface)
		if err != nil {
			return err
		}
		return netlink.AddrAdd(link, &netlink.Addr{IPNet: only(b.Address)})
	}))
	if got := firstToArrive(t, a, b.Address, gateway); got != "honest" {
		t.Errorf("the %s datagram arrived", got)
	}
}

func TestAPodCannotReachTheHostsLoopback(t *testing.T) {
	p := attach(t, "a")
	// Without this, which kube-proxy turns on, the kernel would be the guard.
	const localnet = "/proc/sys/net/ipv4/conf/all/route_localnet"
	testbed.Must(t, os.WriteFile(localnet, []byte("1"), 0))
	t.Cleanup(func() { testbed.Must(t, os.WriteFile(localnet, []byte("0"), 0)) })
	testbed.Must(t, p.Do(func() error {
		lo, err := netlink.LinkByName("lo")
		if err != nil {
			return err
		}
		return errors.Join(os.WriteFile(localnet, []byte("1"), 0),
			netlink.AddrDel(lo, &netlink.Addr{IPNet: ipNet(netip.MustParsePrefix("127.0.0.1/8"))}))
	}))
	if got := firstToArrive(t, p, p.Address, netip.MustParseAddr("127.0.0.1")); got != "honest" {
		t.Errorf("the %s datagram arrived", got)
	}
}

func hostState(t *testing.T) string {
	t.Helper()
	links, linkErr := listLinks()
	routes, routeErr := netlink.RouteList(nil, netlink.FAMILY_V4)
	tables, tableErr := new(nftables.Conn).ListTables()
	rules, ruleErr := netlink.RuleList(netlink.FAMILY_V4)
	testbed.Must(t, errors.Join(linkErr, routeErr, tableErr, ruleErr))
	return fmt.Sprintf("%d links, %d routes, %d rules, %d tables, forwarding %s and %s",
		len(links), len(routes), len(rules), len(tables), forwarding("all"), forwarding(testbed.Uplink))
}

func TestTheLastToGoPutsTheHostBack(t *testing.T) {
	for _, forwarded := range []bool{false, true} {
		t.Run(fmt.Sprint("forwarding=", forwarded), func(t *testing.T) {
			testbed.NewOutside(t)
			testbed.Must(t, errors.Join(setForwarding("all", false), setForwarding(testbed.Uplink, forwarded)))
			before := hostState(t)
			attach(t, "cell-1/pod")
			last := attach(t, "cell-10/pod")
			testbed.Must(t, Release(t.Context(), "cell-1"))
			wantSeenAs(t, last.Namespace, testbed.OutsideAddress+":80", testbed.HostAddress)
			testbed.Must(t, Release(t.Context(), "cell-10"))
			if after := hostState(t); after != before {
				t.Errorf("the host had %s, and now has %s", before, after)
			}
		})
	}
}

func TestPodsComeAndGoAtOnce(t *testing.T) {
	testbed.NewOutside(t)
	before := hostState(t)
	var pods sync.WaitGroup
	for i := range 8 {
		pods.Go(func() {
			for range 3 {
				namespace := testbed.NewNamespace(t)
				a, err := Attach(t.Context(), Options{Mode: Routed, Namespace: string(namespace), Owner: fmt.Sprint(i)})
				if err == nil {
					wantSeenAs(t, namespace, testbed.OutsideAddress+":80", testbed.HostAddress)
					err = a.Detach(t.Context())
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	pods.Wait()
	if after := hostState(t); after != before {
		t.Errorf("the host had %s, and now has %s", before, after)
	}
}

func TestAPodGetsTheNameServersThatItCanReach(t *testing.T) {
	if got, err := attach(t, "a").NameServers([]string{"127.0.0.1", "192.0.2.2", "fd00::1"}); err != nil || fmt.Sprint(got) != "[192.0.2.2]" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAResolverOnTheHostsLoopbackIsRelayed(t *testing.T) {
	testbed.ServeDNS(t, "127.0.0.7")
	p := attach(t, "a")
	servers, err := p.NameServers([]string{"127.0.0.6", "127.0.0.7"})
	testbed.Must(t, err)
	server := servers[0]
	for _, network := range []string{"udp", "tcp"} {
		resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (conn net.Conn, err error) {
			err = p.Do(func() error {
				conn, err = net.Dial(network, server+":53")
				return err
			})
			return conn, err
		}}
		if got, err := resolver.LookupHost(t.Context(), "far.test."); err != nil || got[0] != testbed.OutsideAddress {
			t.Errorf("over %s: %v, %v", network, got, err)
		}
	}
}

// dropForwarded makes the chain that Docker does.
func dropForwarded(t *testing.T) *nftables.Chain {
	testbed.NeedNamespaces(t)
	conn := &nftables.Conn{}
	filter := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "filter"})
	chain := conn.AddChain(&nftables.Chain{
		Table: filter, Name: "FORWARD", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookForward,
		Priority: nftables.ChainPriorityFilter, Policy: new(nftables.ChainPolicyDrop),
	})
	testbed.Must(t, conn.Flush())
	t.Cleanup(func() {
		conn.DelTable(filter)
		testbed.Must(t, conn.Flush())
	})
	return chain
}

func TestAFirewallThatDropsForwardedTrafficIsNoticed(t *testing.T) {
	chain, conn := dropForwarded(t), &nftables.Conn{}
	if got, err := DroppingChains(); err != nil || fmt.Sprint(got) != "[filter FORWARD]" {
		t.Errorf("got %v, %v", got, err)
	}
	conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain,
		Exprs: append(meta(expr.MetaKeyIIFNAME, expr.CmpOpEq, []byte(linkPrefix)), &expr.Verdict{Kind: expr.VerdictAccept})})
	testbed.Must(t, conn.Flush())
	if got, err := DroppingChains(); err != nil || len(got) > 0 {
		t.Errorf("with a rule for pods: %v, %v", got, err)
	}
}

func TestAPodsLinkHasTheUplinksMTUAndFixedAddresses(t *testing.T) {
	testbed.NewOutside(t)
	uplink, err := netlink.LinkByName(testbed.Uplink)
	testbed.Must(t, err)
	testbed.Must(t, netlink.LinkSetMTU(uplink, 1380))
	var inside netlink.Link
	testbed.Must(t, attach(t, "a").Do(func() (err error) {
		inside, err = netlink.LinkByName(podInterface)
		return err
	}))
	outside, err := netlink.LinkByIndex(inside.Attrs().ParentIndex)
	testbed.Must(t, err)
	if in, out := inside.Attrs(), outside.Attrs(); in.MTU != 1380 || out.MTU != 1380 || out.HardwareAddr.String() != gatewayMAC.String() {
		t.Errorf("the pod's end is %+v, and the host's %+v", in, out)
	}
	// The kernel's own choice is random in the first byte too, so several pods tell the two apart.
	seen := map[string]bool{}
	for _, owner := range []string{"b", "c", "d"} {
		testbed.Must(t, attach(t, owner).Do(func() (err error) {
			inside, err = netlink.LinkByName(podInterface)
			return err
		}))
		mac := inside.Attrs().HardwareAddr
		if mac[0] != newMAC()[0] || seen[mac.String()] {
			t.Errorf("the pod's MAC address is %s, after %v", mac, seen)
		}
		seen[mac.String()] = true
	}
}
