package image

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/cellactor/cellactor/internal/agent/podruntime/redact"
)

// lentProof stands for every login of a Lender's, since they change from day to
// day and any pod may have them.
const lentProof = "lent"

// ErrNoAnswer marks a Lender that could not be asked.
var ErrNoAnswer = errors.New("the controller did not answer")

// A Lender gives the current login for a registry's host, if it has one. It is
// asked before each pull, and what it gives is never kept.
type Lender func(ctx context.Context, host string) ([]authn.Basic, error)

// pullOnLoan tries without a login if the lender fails: the image may be public.
func (c *Cache) pullOnLoan(ctx context.Context, named reference.Named, request Request) (record, error) {
	host := reference.Domain(named)
	logins, problem := request.Lender(ctx, host)
	pulled, err := c.pullWithAny(ctx, named, logins, func(string, authn.Basic) string { return lentProof })
	if err == nil {
		return pulled, nil
	}
	// Whatever the pull policy, the controller's absence must not keep a container down.
	if known, present := c.lookUp(ctx, named.String()); present && errors.Is(problem, ErrNoAnswer) && c.entitles(ctx, known, request) {
		return known, nil
	}
	if problem != nil {
		return record{}, fmt.Errorf("there is no login for %s: %w; without one: %w", host, problem, err)
	}
	// A registry may quote what it was sent.
	var secrets redact.Set
	for _, login := range logins {
		secrets.Add(login.Password)
		secrets.Add(base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password)))
	}
	if wait := RetryAfter(err); wait > 0 {
		return record{}, pausedError{secrets.Error(err), wait}
	}
	return record{}, secrets.Error(err)
}
