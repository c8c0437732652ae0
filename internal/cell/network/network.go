// Package network connects a pod's network namespace to the world.
package network

import "net/netip"

// A Mode is a way to connect pods.
type Mode string

// The modes.
const (
	// Routed gives a pod an address that the host can reach, and NAT. It needs
	// root.
	Routed Mode = "routed"
	// UserMode carries a pod's connections through pasta or slirp4netns, and
	// leaves it with loopback where neither works.
	UserMode Mode = "user"
)

// Subnet holds every pod's address.
var Subnet = netip.MustParsePrefix("10.213.0.0/16")
