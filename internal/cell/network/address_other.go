//go:build !linux

package network

import "net/netip"

// HostAddress is the machine's first address, or else loopback's.
func HostAddress() netip.Addr { return netip.MustParseAddr(append(HostAddresses(), "127.0.0.1")[0]) }
