package hostnet

import (
	"net/netip"

	"github.com/vishvananda/netlink"
)

// Address is the machine's IPv4 address: the one on the link of its default
// route, or else any that is not loopback's, or else loopback's.
func Address() netip.Addr {
	// Without an answer from the kernel, the next best address serves.
	routes, _ := netlink.RouteList(nil, netlink.FAMILY_V4)
	addresses, _ := netlink.AddrList(nil, netlink.FAMILY_V4)
	var way *netlink.Route
	for _, route := range routes {
		if (route.Dst == nil || route.Dst.IP.IsUnspecified()) && (way == nil || route.Priority < way.Priority) {
			way = &route
		}
	}
	best := netip.MustParseAddr("127.0.0.1")
	for _, candidate := range addresses {
		switch address, _ := netip.AddrFromSlice(candidate.IP.To4()); {
		case !address.IsGlobalUnicast() || address == PodSubnet.Addr().Next():
		case way != nil && way.LinkIndex == candidate.LinkIndex:
			return address
		case best.IsLoopback():
			best = address
		}
	}
	return best
}
