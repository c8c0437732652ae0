//go:build !linux

package hostnet

import "net/netip"

// Address is the machine's first address, or else loopback's.
func Address() netip.Addr { return netip.MustParseAddr(append(Addresses(), "127.0.0.1")[0]) }
