// Package host is the agent of a machine that is the user's own. It joins with a
// token, and runs pods until its node is deleted.
package host

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/cell"
	"github.com/cellactor/cellactor/internal/cell/gpu"
	"github.com/cellactor/cellactor/internal/cell/network"
	"github.com/cellactor/cellactor/internal/keeper"
	"github.com/cellactor/cellactor/internal/keys"
	"github.com/cellactor/cellactor/internal/wire"
)

// Options are a start's flags. Those that are zero stay as at the last start.
type Options struct {
	// Options.Args must lead to Keep.
	keeper.Options
	Invitation *keys.Invitation
	Name, URL  string
	Slots      int
}

type host struct {
	Options
	home home
	info events.NodeInfo
}

// Run is the agent. It leaves the pods running however it ends, unless the
// controller says that the node was deleted, or is another agent's.
func Run(ctx context.Context, o Options) error {
	h := &host{Options: o, home: home(o.Dir)}
	unlock, err := h.home.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // The process is about to end.
	if h.info, err = describe(o.Options); err != nil {
		return err
	}
	self, err := h.enter(ctx)
	if err != nil {
		return err
	}
	err = h.serve(ctx, self)
	why, dismissed := errors.AsType[dismissal](err)
	if !dismissed {
		return err
	}
	h.Log.Warn("this host is no longer a node, so it stops its pods", "reason", why)
	if err := h.leave(ctx); err != nil {
		return fmt.Errorf("%w, and this host could not clear up: %w", why, err)
	}
	return fmt.Errorf("%w, so this host has removed its pods and forgotten its key; to join again, pass a new --token", why)
}

// Keep is the keeper that Run starts.
func Keep(ctx context.Context, o keeper.Options) error {
	return keeper.Main(ctx, o, cell.Options{Network: network.Routed, DeviceSpecs: gpu.SpecDirs})
}

// describe is done once for each start, since any change is a commit.
func describe(o keeper.Options) (events.NodeInfo, error) {
	capacity, err := cell.CapacityWithGPUs(o.Dir, gpu.SpecDirs)
	main, all := network.HostAddress().String(), network.HostAddresses()
	if at := slices.Index(all, main); at > 0 {
		all = slices.Concat(all[at:at+1], all[:at], all[at+1:])
	}
	return events.NodeInfo{
		Address: main, Addresses: all[:min(len(all), wire.MaxAddresses)], Architecture: runtime.GOARCH, AgentVersion: o.Build, Capacity: capacity,
	}, err
}

func (h *host) serve(ctx context.Context, self identity) error {
	containers, err := keeper.Open(ctx, h.Options.Options)
	if err != nil {
		return err
	}
	defer containers.Close()
	self, remote := h.tryURL(self)
	refusals := make(chan struct{}, 1)
	remote.Run, remote.Refusals = h.info.Address+"/"+rand.Text(), refusals
	conn, err := uplink.DialRemote(h.home.keyFile(), remote, h.Log)
	if err != nil {
		return err
	}
	defer conn.Close()
	link := uplink.New(conn, h.Log)
	defer link.Stop()
	h.info.Slots = self.Slots
	config := agent.Config{Node: self.Node, Info: h.info, Heartbeat: self.Heartbeat.Duration, Runtime: containers, Disk: h.home.ledger(), MayBeCopied: true}
	if err := link.Add(config); err != nil {
		return err
	}
	h.Log.Info("the agent is running", "node", self.Node, "slots", self.Slots)

	var background sync.WaitGroup
	defer background.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	background.Go(func() { end(h.awaitDismissal(ctx, self, remote.Run, refusals)) })
	err = containers.Serve(ctx, link)
	if why, dismissed := errors.AsType[dismissal](context.Cause(ctx)); dismissed && err == nil {
		return why
	}
	return err
}
