package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cellactor/cellactor/internal/podspec"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/wire"
	"github.com/cellactor/cellactor/internal/workload"
)

var errNotNeeded = errors.New("no pod on this node needs that")

// fetch answers a cell's wish for a Secret or a ConfigMap. The answer is held
// until there is news, which is how a change reaches a running pod.
func (c *Cells) fetch(m wire.Fetch, from *tenant, reply reactor.Reply) error {
	references := c.mayRead(m)
	if references == 0 {
		return errNotNeeded
	}
	// After a reconnect, each reference may have an abandoned fetch as well.
	if int(from.fetches.Add(1)) > 4*references {
		from.fetches.Add(-1)
		return errTooFast
	}
	go func() {
		defer from.fetches.Add(-1)
		reply(c.awaitValues(m))
	}()
	return nil
}

// mayRead gives the number of objects that the claim's pod refers to, or 0 if
// the one that is asked for is not among them.
func (c *Cells) mayRead(m wire.Fetch) int {
	s, held := c.holder(m.Claim)
	if !held || s.Attempt.Ended != nil {
		return 0
	}
	if references := podspec.References(s.Pod); slices.Contains(references, m.To()) {
		return len(references)
	}
	return 0
}

func (c *Cells) awaitValues(m wire.Fetch) (workload.Values, error) {
	timeout := time.After(wire.FetchHeldFor)
	for {
		fold, changed := c.Store.Values.Watch(m.To())
		s := fold.State
		if fold.Quarantine != "" {
			return workload.Values{}, fmt.Errorf("%s is quarantined", fold.Key)
		}
		if revision := s.ChangedAt + 1; revision != m.Known {
			if s.Current == nil {
				return workload.Values{Revision: revision}, nil
			}
			if c.mayRead(m) == 0 { // The pod may have ended during the wait.
				return workload.Values{}, errNotNeeded
			}
			ctx, cancel := context.WithTimeout(context.Background(), cellTimeout)
			contents, err := c.Vault.Unseal(ctx, s.Current.Sealed)
			cancel()
			return workload.Values{Revision: revision, Found: true, Type: s.Current.Type, Data: contents.Data, BinaryData: contents.BinaryData}, err
		}
		select {
		case <-changed:
		case <-timeout:
			return workload.Values{Revision: m.Known}, nil
		}
	}
}
