package network

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/cell/filelock"
	"github.com/cellactor/cellactor/internal/cell/thread"
)

// Each pod has a veth pair. The host's end is named after the pod's address, so
// the kernel's refusal of a second link of that name is all the allocation that
// cells need, whichever data directory they belong to. Its alias names its owner.

// lockHost guards what cells share in the host's network namespace, by locking
// the namespace itself.
func lockHost(ctx context.Context) (unlock func(), err error) {
	return filelock.Lock(ctx, "/proc/self/ns/net")
}

func route(ctx context.Context, o Options) (netip.Addr, error) {
	link, address, err := addLink(ctx, o)
	if err != nil {
		return netip.Addr{}, err
	}
	return address, connectEnds(link, o.Namespace, gateway, address)
}

// connectEnds makes the host's end of a veth pair the pod's gateway.
func connectEnds(link netlink.Link, namespace string, gateway, address netip.Addr) error {
	err := errors.Join(setForwarding(link.Attrs().Name, true), connect(link, gateway, address))
	if err != nil {
		return fmt.Errorf("set up the host's link to the pod: %w", err)
	}
	err = thread.InNetwork(namespace, func() error {
		link, err := netlink.LinkByName(podInterface)
		if err != nil {
			return err
		}
		if err := connect(link, address, gateway); err != nil {
			return err
		}
		return netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: gateway.AsSlice()})
	})
	if err != nil {
		return fmt.Errorf("set up the pod's link: %w", err)
	}
	return nil
}

func connect(link netlink.Link, own, peer netip.Addr) error {
	if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: only(own)}); err != nil {
		return err
	}
	if err := netlink.LinkSetUp(link); err != nil {
		return err
	}
	return netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: only(peer), Scope: netlink.SCOPE_LINK})
}

func addLink(ctx context.Context, o Options) (netlink.Link, netip.Addr, error) {
	namespace, err := os.Open(o.Namespace)
	if err != nil {
		return nil, netip.Addr{}, err
	}
	defer namespace.Close()
	unlock, err := lockHost(ctx)
	if err != nil {
		return nil, netip.Addr{}, err
	}
	defer unlock()
	if err := openHost(o); err != nil {
		return nil, netip.Addr{}, fmt.Errorf("set up NAT for pods: %w", err)
	}

	// A random start keeps a new pod clear of its predecessor's connections.
	const size = 1 << 16
	start := rand.N(size)
	for i := range size {
		number := uint16(start + i)
		octets := Subnet.Addr().As4()
		octets[2], octets[3] = byte(number>>8), byte(number)
		if octets[3] <= 1 || octets[3] == 255 {
			continue
		}
		link := netlink.NewVeth(netlink.NewLinkAttrs())
		link.Name = fmt.Sprintf("%s%04x", linkPrefix, number)
		link.PeerName, link.PeerNamespace = podInterface, netlink.NsFd(namespace.Fd())
		err := netlink.LinkAdd(link)
		if errors.Is(err, unix.EEXIST) {
			continue
		}
		if err == nil {
			err = netlink.LinkSetAlias(link, o.Owner)
		}
		if err != nil {
			return nil, netip.Addr{}, fmt.Errorf("make the pod's veth pair: %w", err)
		}
		return link, netip.AddrFrom4(octets), nil
	}
	return nil, netip.Addr{}, fmt.Errorf("every address in %s is taken", Subnet)
}

// Release removes the links of an owner, and of those named owner/…, who may
// have died. After the last link it puts the host back as it was.
func Release(ctx context.Context, owner string) error {
	// The kernel takes a while over a link, so this is done outside the lock.
	if _, err := removeLinks(func(alias string) bool { return strings.HasPrefix(alias+"/", owner+"/") }); err != nil {
		return err
	}
	unlock, err := lockHost(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	// Under the lock, a link without an owner is one whose maker died.
	left, err := removeLinks(func(alias string) bool { return alias == "" })
	if err != nil || left > 0 {
		return err
	}
	return closeHost()
}

func removeLinks(doomed func(alias string) bool) (left int, err error) {
	links, err := listLinks()
	if err != nil {
		return 0, err
	}
	for _, link := range slices.DeleteFunc(links, func(link netlink.Link) bool { return !leadsToPod(link) }) {
		if !doomed(link.Attrs().Alias) {
			left++
		} else if err := netlink.LinkDel(link); err != nil && !errors.Is(err, unix.ENODEV) {
			return 0, fmt.Errorf("remove link %s: %w", link.Attrs().Name, err)
		}
	}
	return left, nil
}

func leadsToPod(link netlink.Link) bool {
	return link.Type() == "veth" && strings.HasPrefix(link.Attrs().Name, linkPrefix)
}

// listLinks asks again when a link came or went in the middle of the answer.
func listLinks() (links []netlink.Link, err error) {
	for range 100 {
		if links, err = netlink.LinkList(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return links, err
}
