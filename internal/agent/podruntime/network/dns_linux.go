package network

import "net/netip"

// NameServers gives those of the host's name servers that the pod can reach. If
// there are none, as with a resolver on the host's loopback, it gives a relay.
func (a *Attachment) NameServers(hosts []string) (reachable []string, err error) {
	var servers []netip.Addr
	for _, text := range hosts {
		server, err := netip.ParseAddr(text)
		if err != nil {
			continue // as the C library does
		}
		servers = append(servers, server)
		if server.Is4() && server.IsGlobalUnicast() || a.mode == Direct && linkLocal.Contains(server) {
			reachable = append(reachable, text)
		}
	}
	if len(reachable) > 0 {
		return reachable, nil
	}
	if len(servers) == 0 {
		servers = []netip.Addr{loopback.Addr().Next()} // the C library's default
	}
	a.relay, err = startRelay(a.namespace, servers)
	return []string{relayAddress.Addr().String()}, err
}
