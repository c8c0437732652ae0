// Package hostnet finds the addresses by which other machines know this one.
package hostnet

import (
	"net"
	"net/netip"
	"slices"
	"strings"
)

// PodLinkPrefix begins the name of the host's end of each pod's link.
const PodLinkPrefix = "cellactor"

// PodSubnet has the addresses of pods. Its first is that of the host's end of each link.
var PodSubnet = netip.MustParsePrefix("10.213.0.0/16")

// Addresses gives, in order, all by which other machines may know this one.
// Those of pods' links, which come and go, are not among them.
func Addresses() (addresses []string) {
	var found []netip.Addr
	links, _ := net.Interfaces() // without an answer from the kernel, none is known
	for _, link := range links {
		if link.Flags&net.FlagUp == 0 || strings.HasPrefix(link.Name, PodLinkPrefix) {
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
