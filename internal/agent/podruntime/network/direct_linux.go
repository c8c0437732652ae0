package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/api/fault"
)

// directLink has one name, so that a second pod cannot have the address too.
const directLink = linkPrefix + "0"

// detour numbers the routing table, and its rule, for what arrives for the pod.
// The host's own packets never look there, so even a default route is harmless.
const detour = 213

// delivered is what goes to the pod, and what it may send from.
func (o Options) delivered() []netip.Prefix {
	prefixes := []netip.Prefix{netip.PrefixFrom(o.Site.Pod, 32)}
	for _, route := range o.Routes {
		if route.Addr().Is4() {
			prefixes = append(prefixes, route.Masked())
		}
	}
	return prefixes
}

// place puts the pod at its site's address. Its gateway is the host's address,
// which is sure to be nobody else's on any network that the pod talks to.
func place(ctx context.Context, o Options) error {
	if !o.Site.Pod.Is4() {
		return fault.New(fault.Cell, "this machine has no second IPv4 address to give to the pod")
	}
	uplink, err := linkWith(o.Site.Host)
	if err != nil {
		return err
	}
	link, err := addDirectLink(ctx, o, uplink.Attrs().MTU)
	if err != nil {
		return err
	}
	if err := giveUp(o.Site.Pod); err != nil {
		return fmt.Errorf("take %s from the host: %w", o.Site.Pod, err)
	}
	if err := connectEnds(link, o.Namespace, o.Site.Host, o.Site.Pod); err != nil {
		return err
	}
	if err := addDetour(uplink, link, o); err != nil {
		return fmt.Errorf("route to the pod: %w", err)
	}
	// Some networks ask who has an address before they deliver to it.
	return netlink.NeighSet(&netlink.Neigh{LinkIndex: uplink.Attrs().Index, Family: netlink.FAMILY_V4, Flags: netlink.NTF_PROXY,
		IP: o.Site.Pod.AsSlice()})
}

func addDirectLink(ctx context.Context, o Options, mtu int) (netlink.Link, error) {
	unlock, err := lockHost(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	link, err := addVeth(directLink, mtu, o.Namespace, o.Owner)
	if errors.Is(err, unix.EEXIST) {
		return nil, fault.New(fault.Cell, "another pod has the address %s", o.Site.Pod)
	} else if err != nil {
		return nil, err
	}
	if err := openHost(o); err != nil {
		return nil, fmt.Errorf("set up the firewall for the pod: %w", err)
	}
	return link, nil
}

// assigned gives each of the host's uses of an address, with its link.
func assigned(address netip.Addr) ([]netlink.Addr, error) {
	all, err := netlink.AddrList(nil, netlink.FAMILY_V4)
	return slices.DeleteFunc(all, func(a netlink.Addr) bool { return !a.IP.Equal(address.AsSlice()) }), err
}

func linkWith(address netip.Addr) (netlink.Link, error) {
	uses, err := assigned(address)
	if err != nil {
		return nil, err
	}
	for _, use := range uses {
		if link, err := netlink.LinkByIndex(use.LinkIndex); err == nil && !leadsToPod(link) {
			return link, nil
		}
	}
	return nil, fmt.Errorf("no interface has the machine's address, %s", address)
}

// giveUp takes from the host an address that its network manager has put on a link.
func giveUp(address netip.Addr) error {
	uses, err := assigned(address)
	for _, use := range uses {
		link := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: use.LinkIndex}}
		err = errors.Join(err, netlink.AddrDel(link, &netlink.Addr{IPNet: use.IPNet}))
	}
	return err
}

func addDetour(uplink, link netlink.Link, o Options) error {
	if err := netlink.RouteReplace(bypass()); err != nil {
		return err
	}
	for _, prefix := range o.delivered() {
		err := netlink.RouteReplace(&netlink.Route{
			Table: detour, Dst: ipNet(prefix), LinkIndex: link.Attrs().Index, Gw: o.Site.Pod.AsSlice(), Flags: int(netlink.FLAG_ONLINK),
		})
		if err != nil {
			return err
		}
	}
	rule := detourRule()
	// systemd-networkd removes every rule but its own and the kernel's.
	rule.IifName, rule.Protocol = uplink.Attrs().Name, unix.RTPROT_KERNEL
	if err := netlink.RuleAdd(rule); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

// bypass keeps the replies to Routed pods from following a wide route into the Direct one.
func bypass() *netlink.Route {
	return &netlink.Route{Table: detour, Dst: ipNet(Subnet), Type: unix.RTN_THROW}
}

func detourRule() *netlink.Rule {
	rule := netlink.NewRule()
	rule.Family, rule.Table, rule.Priority = netlink.FAMILY_V4, detour, detour
	return rule
}

// removeDetour leaves the pod's routes to go with their link.
func removeDetour() error {
	_ = netlink.RouteDel(bypass()) // Most machines never had it, and it is harmless without the rule.
	// A kernel without policy routing has no rule to remove.
	if err := netlink.RuleDel(detourRule()); !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EAFNOSUPPORT) &&
		!errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	return nil
}
