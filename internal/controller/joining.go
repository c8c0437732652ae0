package controller

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/cell/network"
	"github.com/cellactor/cellactor/internal/keys"
	"github.com/cellactor/cellactor/internal/loopback"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/wire"
)

// loginWait is how long a login waits for the end of the replay.
const loginWait = 2 * time.Second

// join lets the node decide whether a key may speak for it.
func (c *Controller) join(token, key string) (string, error) {
	ctx, cancel := context.WithTimeout(c.life, loginWait)
	defer cancel()
	select {
	case <-c.resumed:
	case <-ctx.Done():
		return "", errors.New("the controller is still starting")
	}
	if name, isHost := strings.CutPrefix(token, wire.HostLogin); isHost {
		err := c.desk.Readmit(ctx, name, key)
		if c.Paused() && commands.CodeOf(err) == commands.NotFound && len(validation.IsDNS1123Subdomain(name)) == 0 {
			c.system.Tell(protocol.Restorer, protocol.Unenlisted{Node: name})
		}
		return name, err
	}
	machine, err := c.identify(ctx, token)
	if err != nil {
		return "", err
	}
	origin := reactor.Origin{By: protocol.Agent(machine.ID).String(), Cause: "agent:" + machine.ID}
	_, err = c.system.Ask(ctx, c.fleet.Joining(protocol.Join{Machine: machine, Key: key}), origin)()
	return machine.ID, err
}

func (c *Controller) hasRival(ctx context.Context, node, key, run string) bool {
	return c.bus.HasRival(ctx, c.conn, node, key, run)
}

// invite is the gateway.Inviter.
func (c *Controller) invite(id, address string) (token string, warnings []string) {
	listening := c.bus.Address()
	if address == "" {
		address = c.publicURL()
	}
	first, _, _ := strings.Cut(address, ",")
	parsed, _ := url.Parse(first) // Each source has been checked.
	switch host := parsed.Hostname(); {
	case loopback.Is(host) && c.NATS != "":
		warnings = append(warnings, fmt.Sprintf("the token leads to %s, which only this machine reaches", address))
	case loopback.Is(host):
		warnings = append(warnings, fmt.Sprintf(
			"the token leads to %s, which only this machine reaches; for other hosts, run up with --listen 0.0.0.0:%d", address, listening.Port()))
	case listening.Addr().IsLoopback():
		warnings = append(warnings, fmt.Sprintf("the controller listens on loopback, so hosts reach %s only if something forwards it", address))
	}
	return keys.Invitation{URL: address, CA: c.trust.own, Ticket: c.joinSecret.Ticket(id)}.Text(), warnings
}

// publicURL is where other machines are taken to reach the controller.
func (c *Controller) publicURL() string {
	if configured, err := wire.ControllerURL(c.Config.EC2.ControllerURL); err == nil {
		return configured
	}
	if c.NATS != "" {
		return c.NATS
	}
	address := c.bus.Address()
	if address.Addr().IsUnspecified() {
		address = netip.AddrPortFrom(network.HostAddress(), address.Port())
	}
	return "tls://" + address.String()
}
