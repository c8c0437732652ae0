package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/hostnet"
)

const (
	podAddress = "192.0.2.9"
	// farAddress is outside the site's networks, and behindPod is in a pod's routes.
	farAddress = "198.51.100.1"
	behindPod  = "203.0.113.70"
)

var site = Site{
	Host: netip.MustParseAddr(testbed.HostAddress), Pod: netip.MustParseAddr(podAddress),
	Networks: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("192.0.2.0/27")},
}

func addAddress(t *testing.T, where testbed.Namespace, linkName, address string) {
	t.Helper()
	testbed.Must(t, where.Do(func() error {
		link, err := netlink.LinkByName(linkName)
		if err != nil {
			return err
		}
		return netlink.AddrAdd(link, &netlink.Addr{IPNet: only(netip.MustParseAddr(address))})
	}))
}

// newSite is a host that checks sources strictly, and still has the pod's address.
func newSite(t *testing.T) (outside testbed.Namespace) {
	outside = testbed.NewOutside(t)
	const filter = "/proc/sys/net/ipv4/conf/all/rp_filter"
	testbed.Must(t, errors.Join(setForwarding(testbed.Uplink, false), os.WriteFile(filter, []byte("1"), 0)))
	t.Cleanup(func() { testbed.Must(t, os.WriteFile(filter, []byte("0"), 0)) })
	addAddress(t, outside, "world", farAddress)
	addAddress(t, host, testbed.Uplink, podAddress)
	return outside
}

func attachDirectly(t *testing.T, routes ...netip.Prefix) pod {
	t.Helper()
	p := pod{Namespace: testbed.NewNamespace(t)}
	var err error
	p.Attachment, err = Attach(t.Context(), Options{Mode: Direct, Site: site, Routes: routes, Namespace: string(p.Namespace), Owner: "a"})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, p.Detach(context.Background())) })
	return p
}

func TestAPodHasItsOwnAddressOnTheSite(t *testing.T) {
	outside := newSite(t)
	dropForwarded(t)
	p := attachDirectly(t)
	server := serveIn(t, p)
	wantSeenAs(t, outside, server, testbed.OutsideAddress)
	wantSeenAs(t, host, server, testbed.HostAddress)
	wantSeenAs(t, p.Namespace, testbed.OutsideAddress+":80", podAddress)
	wantSeenAs(t, p.Namespace, farAddress+":80", testbed.HostAddress)
	wantSeenAs(t, p.Namespace, testbed.HostAddress+":"+testbed.ServePeers(t, "0.0.0.0"), podAddress)
	if got, err := p.NameServers([]string{testbed.OutsideLinkLocal}); err != nil || got[0] != testbed.OutsideLinkLocal {
		t.Errorf("the name servers are %v, %v", got, err)
	}

	_, err := Attach(t.Context(), Options{Mode: Direct, Site: site, Namespace: string(testbed.NewNamespace(t)), Owner: "b"})
	if fault.ClassOf(err) != fault.Cell {
		t.Errorf("a second pod: %v", err)
	}
	wantSeenAs(t, outside, server, testbed.OutsideAddress)
}

func TestAnAnswerNeedsTwoHopsToReachThePod(t *testing.T) {
	outside := newSite(t)
	p := attachDirectly(t)
	serveWithHopLimit := func(hops int) (address string) {
		config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
			return errors.Join(raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TTL, hops) }), err)
		}}
		var listener net.Listener
		testbed.Must(t, outside.Do(func() (err error) {
			listener, err = config.Listen(t.Context(), "tcp4", testbed.OutsideLinkLocal+":0")
			return err
		}))
		t.Cleanup(func() { listener.Close() })
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				fmt.Fprint(conn, conn.RemoteAddr().(*net.TCPAddr).IP)
				conn.Close()
			}
		}()
		return listener.Addr().String()
	}
	wantSeenAs(t, p.Namespace, serveWithHopLimit(2), testbed.HostAddress)
	oneHop := serveWithHopLimit(1)
	wantSeenAs(t, host, oneHop, testbed.HostAddress)
	wantBlocked(t, p.Namespace, oneHop)
}

func TestRoutesLeadThroughThePod(t *testing.T) {
	for _, route := range []string{"203.0.113.64/26", "0.0.0.0/0"} {
		t.Run(route, func(t *testing.T) {
			outside := newSite(t)
			testbed.Must(t, outside.Do(func() error { return netlink.RouteAdd(&netlink.Route{Gw: site.Host.AsSlice()}) }))
			p := attachDirectly(t, netip.MustParsePrefix(route), netip.MustParsePrefix("fd00::/8"))
			addAddress(t, p.Namespace, "lo", behindPod)
			_, port, _ := net.SplitHostPort(serveIn(t, p))
			wantSeenAs(t, outside, behindPod+":"+port, testbed.OutsideAddress)

			testbed.Must(t, p.Do(func() error {
				return netlink.RouteReplace(&netlink.Route{Gw: site.Host.AsSlice(), Src: net.ParseIP(behindPod)})
			}))
			wantSeenAs(t, p.Namespace, testbed.OutsideAddress+":80", behindPod)
			wantSeenAs(t, p.Namespace, farAddress+":80", testbed.HostAddress)

			wantSeenAs(t, host, farAddress+":80", testbed.HostAddress)
			wantSeenAs(t, outside, testbed.HostAddress+":"+testbed.ServePeers(t, "0.0.0.0"), testbed.OutsideAddress)
		})
	}
}

func TestAPodSendsOnlyFromWhatIsDeliveredToIt(t *testing.T) {
	testbed.NewOutside(t)
	p := attachDirectly(t, netip.MustParsePrefix("203.0.113.0/26"))
	addAddress(t, host, testbed.Uplink, gateway.String())
	addAddress(t, p.Namespace, "lo", behindPod)
	if got := firstToArrive(t, p, netip.MustParseAddr(behindPod), site.Host); got != "honest" {
		t.Errorf("the %s datagram arrived", got)
	}
}

func TestADirectPodHasTheUplinksMTUAndPutsTheHostBack(t *testing.T) {
	newSite(t)
	uplink, err := netlink.LinkByName(testbed.Uplink)
	testbed.Must(t, errors.Join(err, netlink.LinkSetMTU(uplink, 9001)))
	before := hostState(t)
	for range 2 {
		p := attachDirectly(t, netip.MustParsePrefix("0.0.0.0/0"))
		testbed.Must(t, p.Do(func() error {
			link, err := netlink.LinkByName(podInterface)
			if err == nil && link.Attrs().MTU != 9001 {
				t.Errorf("the pod's MTU is %d", link.Attrs().MTU)
			}
			return err
		}))
		testbed.Must(t, p.Detach(t.Context()))
		if after := hostState(t); after != before {
			t.Errorf("the host had %s, and now has %s", before, after)
		}
	}
}

func TestARoutedPodRunsBesideTheDirectOne(t *testing.T) {
	for _, routedFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("routed first ", routedFirst), func(t *testing.T) {
			outside := newSite(t)
			dropForwarded(t)
			daemon := pod{Namespace: testbed.NewNamespace(t)}
			attachDaemon := func() {
				var err error
				daemon.Attachment, err = Attach(t.Context(), Options{Mode: Routed, Site: site, Namespace: string(daemon.Namespace), Owner: "daemon"})
				testbed.Must(t, err)
				t.Cleanup(func() { testbed.Must(t, daemon.Detach(context.Background())) })
			}
			if routedFirst {
				attachDaemon()
				wantSeenAs(t, daemon.Namespace, farAddress+":80", testbed.HostAddress)
			}
			p := attachDirectly(t, netip.MustParsePrefix("0.0.0.0/0"))
			if !routedFirst {
				attachDaemon()
			}
			server := serveIn(t, p)
			wantSeenAs(t, outside, server, testbed.OutsideAddress)
			wantSeenAs(t, p.Namespace, testbed.OutsideAddress+":80", podAddress)
			wantSeenAs(t, daemon.Namespace, server, daemon.Address.String())
			wantSeenAs(t, daemon.Namespace, testbed.OutsideAddress+":80", testbed.HostAddress)

			testbed.Must(t, daemon.Do(func() error {
				return netlink.RouteDel(&netlink.Route{Dst: ipNet(linkLocal), Type: unix.RTN_UNREACHABLE})
			}))
			wantBlocked(t, daemon.Namespace, testbed.OutsideLinkLocal+":80")
			wantSeenAs(t, p.Namespace, testbed.OutsideLinkLocal+":80", testbed.HostAddress)
			testbed.Must(t, outside.Do(func() error { return netlink.RouteAdd(&netlink.Route{Gw: site.Host.AsSlice()}) }))
			wantBlocked(t, outside, serveIn(t, daemon))

			testbed.Must(t, p.Detach(t.Context()))
			wantSeenAs(t, daemon.Namespace, testbed.OutsideAddress+":80", testbed.HostAddress)
		})
	}
}

func TestTheHostsAddressesIgnorePods(t *testing.T) {
	testbed.NewOutside(t)
	attach(t, "a")
	if got := hostnet.Addresses(); len(got) != 1 || got[0] != testbed.HostAddress {
		t.Errorf("got %v", got)
	}
}
