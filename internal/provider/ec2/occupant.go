package ec2

import (
	"context"
	"fmt"
)

// Occupant implements provider.Inspector, from the tags that Tag has set.
func (p *Provider) Occupant(ctx context.Context, id string) (string, error) {
	instance, err := p.describes.ask(ctx, id)
	switch {
	case err != nil:
		return "", err
	case instance == nil:
		return "", fmt.Errorf("EC2 does not show %s", id)
	case tagOf(*instance, tagPrefix+"pod") == "":
		return "", nil
	}
	return tagOf(*instance, tagPrefix+"namespace") + "/" + tagOf(*instance, tagPrefix+"pod"), nil
}
