package testbed

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/thread"
)

// The addresses of the stand-in network that NewOutside makes.
const (
	// HostAddress is the isolated test's own address, on the interface Uplink.
	HostAddress = "192.0.2.1"
	Uplink      = "uplink"
	// OutsideAddress and OutsideLinkLocal answer on port 80, as ServePeers does.
	OutsideAddress   = "192.0.2.2"
	OutsideLinkLocal = "169.254.77.77"
)

// A Namespace is the path of a network namespace.
type Namespace string

// NewNamespace makes an empty network namespace that lasts as long as the test.
func NewNamespace(t testing.TB) Namespace {
	t.Helper()
	NeedNamespaces(t)
	path := filepath.Join(t.TempDir(), "net")
	Must(t, os.WriteFile(path, nil, 0o600))
	Must(t, thread.Disposable(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		return unix.Mount("/proc/thread-self/ns/net", path, "", unix.MS_BIND, "")
	}))
	t.Cleanup(func() { Must(t, unix.Unmount(path, unix.MNT_DETACH)) })
	return Namespace(path)
}

// Do runs f in the namespace. The sockets that f opens stay there.
func (n Namespace) Do(f func() error) error { return thread.InNetwork(string(n), f) }

// NewOutside gives the isolated test a default route to a stand-in for the rest
// of the world, which has no route to anything behind the test's host.
func NewOutside(t testing.TB) Namespace {
	t.Helper()
	outside := NewNamespace(t)
	file, err := os.Open(string(outside))
	Must(t, err)
	defer file.Close()
	link := netlink.NewVeth(netlink.NewLinkAttrs())
	link.Name, link.PeerName, link.PeerNamespace = Uplink, "world", netlink.NsFd(file.Fd())
	Must(t, netlink.LinkAdd(link))
	t.Cleanup(func() { Must(t, netlink.LinkDel(link)) })
	Must(t, configure(Uplink, HostAddress+"/24"))
	Must(t, netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(OutsideAddress)}))
	Must(t, outside.Do(func() error {
		if err := configure(link.PeerName, OutsideAddress+"/24", OutsideLinkLocal+"/32"); err != nil {
			return err
		}
		_, err := servePeers(t, "0.0.0.0:80")
		return err
	}))
	return outside
}

func configure(name string, addresses ...string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	for _, text := range addresses {
		address, err := netlink.ParseAddr(text)
		if err == nil {
			err = netlink.AddrAdd(link, address)
		}
		if err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(link)
}

// ServePeers tells each connection the address that it came from, and gives its port.
func ServePeers(t testing.TB, address string) string {
	t.Helper()
	port, err := servePeers(t, address+":0")
	Must(t, err)
	return port
}

func servePeers(t testing.TB, address string) (port string, err error) {
	listener, err := net.Listen("tcp4", address)
	if err != nil {
		return "", err
	}
	t.Cleanup(func() { listener.Close() })
	go accept(listener, func(conn net.Conn) { fmt.Fprintln(conn, conn.RemoteAddr().(*net.TCPAddr).IP) })
	_, port, err = net.SplitHostPort(listener.Addr().String())
	return port, err
}

func accept(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		serve(conn)
		conn.Close()
	}
}

// ServeDNS gives OutsideAddress for every name, on port 53 over UDP and TCP.
func ServeDNS(t testing.TB, address string) {
	t.Helper()
	NeedNamespaces(t)
	datagrams, udpErr := net.ListenPacket("udp4", address+":53")
	streams, tcpErr := net.Listen("tcp4", address+":53")
	Must(t, errors.Join(udpErr, tcpErr))
	t.Cleanup(func() {
		datagrams.Close()
		streams.Close()
	})
	go func() {
		for query := make([]byte, 512); ; {
			n, asker, err := datagrams.ReadFrom(query)
			if err != nil {
				return
			}
			_, _ = datagrams.WriteTo(answer(query[:n]), asker)
		}
	}()
	go accept(streams, func(conn net.Conn) {
		var length [2]byte
		_, _ = io.ReadFull(conn, length[:])
		query, _ := io.ReadAll(io.LimitReader(conn, int64(length[0])<<8|int64(length[1])))
		reply := answer(query)
		_, _ = conn.Write(append([]byte{byte(len(reply) >> 8), byte(len(reply))}, reply...))
	})
}

// answer is empty for a query that makes no sense.
func answer(query []byte) []byte {
	var message dnsmessage.Message
	if message.Unpack(query) != nil || len(message.Questions) != 1 {
		return nil
	}
	message.Response, message.RecursionAvailable = true, true
	if q := message.Questions[0]; q.Type == dnsmessage.TypeA {
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
			Body:   &dnsmessage.AResource{A: netip.MustParseAddr(OutsideAddress).As4()},
		}}
	}
	packed, _ := message.Pack()
	return packed
}

// Cover mounts other content over a file, for this test binary and its children
// alone, until the test ends.
func Cover(t testing.TB, path, content string) {
	t.Helper()
	NeedNamespaces(t)
	if _, err := os.Stat(path); err != nil {
		Missing(t, path)
	}
	cover := filepath.Join(t.TempDir(), filepath.Base(path))
	Must(t, os.WriteFile(cover, []byte(content), 0o644))
	Must(t, unix.Mount(cover, path, "", unix.MS_BIND, ""))
	t.Cleanup(func() { Must(t, unix.Unmount(path, unix.MNT_DETACH)) })
}
