package network

import (
	"bytes"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/system/durable"
)

// Replies reach a pod only if the interface that they arrive on forwards. The
// machine-wide switch is left alone, since flipping it resets other settings.
// The interfaces that had to be opened are kept in a set in the firewall's table,
// where whichever cell goes last finds them. The caller holds the host's lock.

// openHost also takes the interfaces that were opened before the table was lost.
func openHost(o Options, closed ...string) error {
	links, err := listLinks()
	if err != nil {
		return err
	}
	for _, link := range links {
		attrs := link.Attrs()
		if !leadsToPod(link) && attrs.Flags&net.FlagLoopback == 0 && forwarding(attrs.Name) == "0" {
			closed = append(closed, attrs.Name)
		}
	}

	conn := &nftables.Conn{}
	installed, err := hasFirewall(conn)
	if err != nil {
		return err
	}
	opened := openedSet()
	if !installed {
		if err := addFirewall(conn, opened); err != nil {
			return err
		}
	}
	if o.Mode == Direct {
		o.directRules(directChains(conn))
	}
	for _, name := range closed {
		key := make([]byte, unix.IFNAMSIZ)
		copy(key, name)
		if err := conn.SetAddElements(opened, []nftables.SetElement{{Key: key}}); err != nil {
			return err
		}
	}
	if err := conn.Flush(); err != nil {
		return err
	}
	for _, name := range closed {
		if err := setForwarding(name, true); err != nil {
			return err
		}
	}
	if !o.Site.Host.IsValid() {
		return nil // The machine's firewall is somebody else's.
	}
	return passDroppingChains()
}

func closeHost() error {
	conn := &nftables.Conn{}
	if installed, err := hasFirewall(conn); err != nil || !installed {
		return err
	}
	opened, err := openedInterfaces()
	if err != nil {
		return err
	}
	// Forwarding stays on if somebody has since turned it on for the whole machine.
	if forwarding("all") != "1" {
		for _, name := range opened {
			if err := setForwarding(name, false); err != nil {
				return err
			}
		}
	}
	if err := removeDetour(); err != nil {
		return err
	}
	conn.DelTable(table)
	return conn.Flush()
}

func openedInterfaces() (names []string, err error) {
	elements, err := new(nftables.Conn).GetSetElements(openedSet())
	for _, element := range elements {
		names = append(names, string(bytes.TrimRight(element.Key, "\x00")))
	}
	return names, err
}

func hasFirewall(conn *nftables.Conn) (bool, error) {
	tables, err := conn.ListTablesOfFamily(table.Family)
	return slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == table.Name }), err
}

// DroppingChains names the host's firewall chains that drop forwarded traffic by
// default, as Docker's and ufw's do, and have no rule for pods' links.
func DroppingChains() ([]string, error) {
	chains, err := droppingChains(&nftables.Conn{})
	var names []string
	for _, c := range chains {
		names = append(names, c.Table.Name+" "+c.Name)
	}
	return names, err
}

// passDroppingChains lets pods' traffic through those chains, so that only our table filters it. Its
// rules stay, and match nothing once the pods have gone.
func passDroppingChains() error {
	conn := &nftables.Conn{}
	chains, err := droppingChains(conn)
	if err != nil {
		return err
	}
	for _, c := range chains {
		for _, link := range []match{fromPod, toPod} {
			conn.InsertRule(&nftables.Rule{Table: c.Table, Chain: c, Exprs: slices.Concat(link, accept)})
		}
	}
	return conn.Flush()
}

func droppingChains(conn *nftables.Conn) (dropping []*nftables.Chain, err error) {
	chains, err := conn.ListChains()
	if err != nil {
		return nil, err
	}
	for _, c := range chains {
		ipv4 := c.Table.Family == nftables.TableFamilyIPv4 || c.Table.Family == nftables.TableFamilyINet
		if !ipv4 || c.Hooknum == nil || *c.Hooknum != *nftables.ChainHookForward || c.Policy == nil || *c.Policy != nftables.ChainPolicyDrop {
			continue
		}
		// Rules that cannot be read count as not letting pods through.
		if rules, _ := conn.GetRules(c.Table, c); !slices.ContainsFunc(rules, namesPodLinks) {
			dropping = append(dropping, c)
		}
	}
	return dropping, nil
}

func forwardingPath(link string) string { return "/proc/sys/net/ipv4/conf/" + link + "/forwarding" }

// forwarding is empty for a link that has gone, or has no IPv4.
func forwarding(link string) string { return durable.ReadLine(forwardingPath(link)) }

func setForwarding(link string, on bool) error {
	value := "0"
	if on {
		value = "1"
	}
	if err := os.WriteFile(forwardingPath(link), []byte(value), 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
