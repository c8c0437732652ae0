// Package loopback recognizes the hosts that mean this machine, without asking a resolver.
package loopback

import (
	"net/netip"
	"net/url"
	"strings"
)

// Is reports whether host is a loopback address or localhost, in any case. It may have a port.
func Is(host string) bool {
	address, err := netip.ParseAddr(host)
	if err != nil {
		host = (&url.URL{Host: host}).Hostname()
		address, err = netip.ParseAddr(host)
	}
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}
