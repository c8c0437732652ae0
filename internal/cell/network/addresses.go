package network

import (
	"net"
	"net/netip"
	"slices"
	"strings"
)

// linkPrefix begins the name of the host's end of each pod's link.
const linkPrefix = "cellactor"

// HostAddresses gives, in order, all by which other machines may know this one.
// Those of pods' links, which come and go, are not among them.
func HostAddresses() (addresses []string) {
	var found []netip.Addr
	links, _ := net.Interfaces() // without an answer from the kernel, none is known
	for _, link := range links {
		if link.Flags&net.FlagUp == 0 || strings.HasPrefix(link.Name, linkPrefix) {
			continue
		}
		assigned, _ := link.Addrs() // the link may have gone
		for _, address := range assigned {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
				found = append(found, prefix.Addr())
			}
		}
	}
	slices.SortFunc(found, netip.Addr.Compare)
	for _, address := range slices.Compact(found) {
		addresses = append(addresses, address.String())
	}
	return addresses
}
