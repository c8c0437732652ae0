package ec2

import (
	"context"
	"fmt"
	"os"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/provider/ec2/identity"
)

func (p *Provider) trustRegion() (err error) {
	var certificate []byte
	if p.IdentityCertificate != "" {
		certificate, err = os.ReadFile(p.IdentityCertificate)
	}
	if err == nil {
		p.verifier, err = identity.NewVerifier(p.Region, certificate)
	}
	if err != nil {
		return commands.RefuseField("ec2.identityCertificate", "%v", err)
	}
	return nil
}

// IsIdentity implements provider.Identifier.
func (*Provider) IsIdentity(token string) bool { return identity.IsToken(token) }

// Identify implements provider.Identifier. An identity document can be replayed, so the caller must let only
// one key join with it. EC2 is asked only about a machine that the log does not have.
func (p *Provider) Identify(ctx context.Context, token string, recorded func(id string) events.Machine) (events.Machine, error) {
	document, err := p.verifier.Verify(token)
	if err != nil {
		return events.Machine{}, err
	}
	if document.Account != p.caller.AccountID {
		return events.Machine{}, fmt.Errorf("%s is an instance of another account", document.InstanceID)
	}
	if machine := recorded(document.InstanceID); machine.Provider == Name {
		return machine, nil
	}
	return p.machine(ctx, document.InstanceID)
}
