package enrolment

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/system/hostnet"
	"github.com/cellactor/cellactor/internal/system/loopback"
)

// Login lets a node decide whether a key may speak for it, and gives the node's name.
func (s *Service) Login(ctx context.Context, token, key string) (string, error) {
	if name, isHost := strings.CutPrefix(token, agentrpc.HostLogin); isHost {
		err := s.Readmit(ctx, name, key)
		if s.Registry.Paused() && commands.CodeOf(err) == commands.NotFound && len(validation.IsDNS1123Subdomain(name)) == 0 {
			s.System.Tell(protocol.Restorer, protocol.Unenlisted{Node: name})
		}
		return name, err
	}
	machine, err := s.identify(ctx, token)
	if err != nil {
		return "", err
	}
	return machine.ID, s.ask(ctx, machine.ID, s.Registry.Joining(protocol.Join{Machine: machine, Key: key}), false)
}

// identify gives the machine that a cell's login proves.
func (s *Service) identify(ctx context.Context, token string) (events.Machine, error) {
	identifier, has := s.Provider.(provider.Identifier)
	if !has || !identifier.IsIdentity(token) {
		return s.Secret.Verify(token)
	}
	return identifier.Identify(ctx, token, func(id string) events.Machine { return s.Store.Nodes.Get(events.NodeKey(id)).State.Machine })
}

// MakeToken is the gateway.TokenMaker.
func (s *Service) MakeToken(id, address string) (token string, warnings []string) {
	listening := s.Bus.Address()
	if address == "" {
		address = s.publicURL()
	}
	first, _, _ := strings.Cut(address, ",")
	parsed, _ := url.Parse(first) // Each source has been checked.
	switch host := parsed.Hostname(); {
	case loopback.Is(host) && s.Servers != "":
		warnings = append(warnings, fmt.Sprintf("the token leads to %s, which only this machine reaches", address))
	case loopback.Is(host):
		warnings = append(warnings, fmt.Sprintf(
			"the token leads to %s, which only this machine reaches; for other hosts, run up with --listen 0.0.0.0:%d", address, listening.Port()))
	case listening.Addr().IsLoopback():
		warnings = append(warnings, fmt.Sprintf("the controller listens on loopback, so hosts reach %s only if something forwards it", address))
	}
	return keys.JoinToken{URL: address, CA: s.CA, SignedID: s.Secret.SignedID(id)}.Text(), warnings
}

// publicURL is where other machines are taken to reach the controller.
func (s *Service) publicURL() string {
	if configured, err := agentrpc.ControllerURL(s.PublicURL); err == nil {
		return configured
	}
	if s.Servers != "" {
		return s.Servers
	}
	address := s.Bus.Address()
	if address.Addr().IsUnspecified() {
		address = netip.AddrPortFrom(hostnet.Address(), address.Port())
	}
	return "tls://" + address.String()
}
