package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/control/vault"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

var errNotNeeded = errors.New("no pod on this node needs that")

// fetch answers a cell's request for a Secret or a ConfigMap. The answer is held back until the object
// changes, which is how a change reaches a running pod.
func (c *Cells) fetch(m agentrpc.Fetch, from *tenant, reply reactor.Reply) error {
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

// mayRead gives the number of objects that the claim's pod refers to, or 0 if the requested object is not among them.
func (c *Cells) mayRead(m agentrpc.Fetch) int {
	s, held := c.holder(m.Claim)
	if !held || s.Attempt.Ended != nil {
		return 0
	}
	if references := podspec.References(s.Pod); slices.Contains(references, m.To()) {
		return len(references)
	}
	return 0
}

func (c *Cells) awaitValues(m agentrpc.Fetch) (workload.Values, error) {
	timeout := time.After(agentrpc.FetchHeldFor)
	for {
		fold, changed := c.Store.Values[m.To().Kind].Watch(m.To())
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
			contents, err := c.Vault.Unseal(ctx, fold.Key, s.Current.Sealed)
			cancel()
			if errors.Is(err, vault.ErrLost) && isCurrent(c.Store, fold) {
				return workload.Values{Revision: revision, Problem: err.Error()}, nil
			}
			return workload.Values{Revision: revision, Found: true, Type: s.Current.Type, Data: contents.Data, BinaryData: contents.BinaryData}, err
		}
		select {
		case <-changed:
		case <-timeout:
			return workload.Values{Revision: m.Known}, nil
		}
	}
}
