package network

import (
	"net/netip"
	"os"
	"slices"
	"strings"
)

// A resolvConf is a parsed resolv.conf.
type resolvConf struct {
	servers []netip.Addr
	// settings are the other lines, such as search and options.
	settings []string
}

// setUpDNS gives the pod those of the host's name servers that it can reach. If
// there are none, as with a resolver on the host's loopback, it gets a relay.
func (a *Attachment) setUpDNS(namespace string) error {
	host := readResolvConf("/etc/resolv.conf")
	pod := resolvConf{servers: host.reachable(), settings: host.settings}
	if len(pod.servers) == 0 {
		if len(host.servers) == 0 {
			host.servers = []netip.Addr{loopback.Addr().Next()} // the C library's default
		}
		var err error
		if a.relay, err = startRelay(namespace, host.servers); err != nil {
			return err
		}
		pod.servers = []netip.Addr{relayAddress.Addr()}
	}
	a.ResolvConf = pod.String()
	return nil
}

// readResolvConf takes an unreadable file to be empty, as the C library does.
func readResolvConf(path string) resolvConf {
	text, _ := os.ReadFile(path)
	var conf resolvConf
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		switch fields[0] {
		case "nameserver":
			if server, err := netip.ParseAddr(fields[1]); err == nil {
				conf.servers = append(conf.servers, server)
			}
		case "search", "domain", "options":
			conf.settings = append(conf.settings, strings.Join(fields, " "))
		}
	}
	return conf
}

func (c resolvConf) reachable() []netip.Addr {
	return slices.DeleteFunc(slices.Clone(c.servers), func(server netip.Addr) bool {
		return !server.Is4() || !server.IsGlobalUnicast()
	})
}

func (c resolvConf) String() string {
	var lines []string
	for _, server := range c.servers {
		lines = append(lines, "nameserver "+server.String())
	}
	return strings.Join(append(lines, c.settings...), "\n") + "\n"
}
