package network

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
)

// These are variables for tests.
var (
	repairEvery = 5 * time.Second
	newWatch    = watchTables
)

// keepFirewall puts the table back after a flush of the host's ruleset, until stop.
// Without it the host routes for anybody, so this does not wait for the next look.
func keepFirewall(o Options) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	// The set of opened interfaces is lost with the table, so it is remembered here.
	opened, _ := openedInterfaces()
	var repairs sync.WaitGroup
	removed := make(chan struct{}, 1)
	if watch, err := newWatch(); err != nil {
		cmp.Or(o.Log, slog.Default()).Warn("cannot watch the host's firewall, so a flush is noticed only within seconds", "error", err)
	} else {
		repairs.Go(func() { watch.run(ctx, removed) })
	}
	repairs.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-removed:
			case <-time.After(repairEvery):
			}
			now, err := openedInterfaces()
			lost := slices.ContainsFunc(opened, func(name string) bool { return !slices.Contains(now, name) })
			if err == nil && !lost && o.hasOwnRules() {
				opened = now
			} else if err := repair(ctx, o, opened); err != nil && ctx.Err() == nil {
				cmp.Or(o.Log, slog.Default()).Warn("cannot put the pods' firewall rules back", "error", err)
			}
		}
	})
	return func() {
		cancel()
		repairs.Wait()
	}
}

// hasOwnRules is for a Direct pod, since another pod may have put the table back without them.
func (o Options) hasOwnRules() bool {
	if o.Mode != Direct {
		return true
	}
	rules, _ := new(nftables.Conn).GetRules(table, &nftables.Chain{Table: table, Name: directGuard})
	return len(rules) > 0
}

func repair(ctx context.Context, o Options, opened []string) error {
	unlock, err := lockHost(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	links, err := listLinks()
	// Once the pod's link has been released, nobody would remove the table again.
	if !slices.ContainsFunc(links, func(link netlink.Link) bool { return leadsToPod(link) && link.Attrs().Alias == o.Owner }) {
		return err
	}
	return openHost(o, opened...)
}
