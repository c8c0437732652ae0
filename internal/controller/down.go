package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

const (
	drainPoll = 50 * time.Millisecond
	// drainWave is the most deletes in a round, so that repeats of them do not pile up.
	drainWave = 500
	// farewell is how long an empty controller waits for the user who asked for
	// the shutdown to hear that it is over.
	farewell = 2 * time.Second
)

type shutdown struct {
	begun atomic.Bool
	// heard is set when a user has been told that nothing remains.
	heard atomic.Bool
	over  chan struct{}
	// servingSince is when hosts could first log in.
	servingSince time.Time
}

// Down starts to delete every pod and end every cell, and gives what remains.
// It is safe to repeat. Drained says when it is over.
func (c *Controller) Down(origin reactor.Origin) commands.Remaining {
	if !c.shutdown.begun.Swap(true) {
		c.Log.Info("going down: deleting every pod and ending every cell", "by", origin.By)
		go c.drain(origin)
	}
	remaining := c.remaining()
	if remaining.None() {
		c.shutdown.heard.Store(true)
	} else {
		remaining.Trouble = c.holdup()
	}
	return remaining
}

// holdup says what keeps a cloud's cells from ending, and is empty if it is only time.
func (c *Controller) holdup() string {
	if c.ec2 == nil {
		return ""
	}
	var troubles []string
	for _, fold := range c.store.Nodes.Select(func(fold shell.Fold[node.State]) bool { return fold.State.Ending != nil && !fold.State.Terminated }) {
		if trouble := c.ec2.Trouble(fold.Key.Name); trouble.Error != "" {
			troubles = append(troubles, fold.Key.Name+": "+trouble.Error)
		}
	}
	if len(troubles) > 0 {
		return slices.Min(troubles)
	}
	for _, open := range c.fleet.OpenLaunches() {
		if open.GoingDown {
			return fmt.Sprintf("a launch may have bought instances, which EC2 can take until %s to show: %s",
				open.RetryAt.UTC().Format("15:04:05 MST"), cmp.Or(open.Trouble, "its answer was never recorded"))
		}
	}
	return ""
}

// Drained is closed once a Down has left nothing. The controller should then be stopped.
func (c *Controller) Drained() <-chan struct{} { return c.shutdown.over }

// isDeletable leaves out the quarantined, which this build cannot delete.
func isDeletable(fold *shell.Fold[pod.State]) bool {
	return fold.State.Exists() && fold.Quarantine == ""
}

// nextToDelete leaves out daemon pods, which go after their nodes' workloads.
func (c *Controller) nextToDelete() (wave []protocol.DeletePod) {
	c.store.Pods.After("", "", func(fold *shell.Fold[pod.State]) bool {
		if isDeletable(fold) && fold.State.Deletion == nil && fold.State.Daemon == nil {
			wave = append(wave, protocol.DeletePod{Key: fold.Key, UID: fold.State.UID()})
		}
		return len(wave) < drainWave
	})
	return wave
}

func (c *Controller) remaining() commands.Remaining {
	pods := c.store.Pods.Select(func(fold shell.Fold[pod.State]) bool { return fold.Quarantine != "" })
	nodes := c.store.Nodes.Select(func(fold shell.Fold[node.State]) bool { return fold.Quarantine != "" })
	leftAlone := map[string]bool{}
	for _, fold := range pods {
		leftAlone[fold.State.Attempt.Claim.Node] = true
	}
	for _, fold := range nodes {
		leftAlone[fold.Key.Name] = true
	}
	remaining := commands.Remaining{Quarantined: len(pods) + len(nodes)}
	uncounted := maps.Clone(leftAlone)
	for _, fold := range c.store.Nodes.Select(func(fold shell.Fold[node.State]) bool { return fold.State.Stage() == commands.StageSetAside }) {
		uncounted[fold.Key.Name], remaining.SetAside = true, append(remaining.SetAside, fold.Key.Name)
	}
	remaining.Cells = c.fleet.Cells(uncounted)
	for _, fold := range c.store.Nodes.Select(func(fold shell.Fold[node.State]) bool {
		return fold.State.Machine.IsHost() && !fold.State.Terminated && fold.State.Summary().Unscrubbed()
	}) {
		remaining.Unreached = append(remaining.Unreached, fold.Key.Name)
	}
	remaining.Reconnecting = len(remaining.Unreached) > 0 && time.Since(c.shutdown.servingSince) < protocol.ReconnectAllowance
	c.store.Pods.Each(func(fold *shell.Fold[pod.State]) {
		if attempt := fold.State.Attempt; isDeletable(fold) && (!attempt.Holds() || !leftAlone[attempt.Claim.Node]) {
			remaining.Pods++
		}
	})
	return remaining
}

// drain goes round until nothing is left, since a create or a launch may have
// been on its way when it began.
func (c *Controller) drain(origin reactor.Origin) {
	var emptyFor time.Duration
	for {
		c.system.Tell(protocol.Dispenser, protocol.Drain{})
		for _, open := range c.fleet.OpenLaunches() {
			c.system.Send(reactor.Request{Message: launch.Halt{Launch: open.ID}, Origin: origin, Reply: reactor.NoReply})
		}
		c.system.Tell(protocol.Daemons, protocol.Drain{})
		wave := c.nextToDelete()
		for _, message := range wave {
			c.system.Send(reactor.Request{Message: message, Origin: origin, Reply: reactor.NoReply})
		}
		if !backoff.Sleep(c.life, drainPoll) {
			return
		}
		if emptyFor += drainPoll; len(wave) > 0 || !c.remaining().None() {
			emptyFor = 0
		}
		if emptyFor > farewell || (emptyFor > drainPoll && c.shutdown.heard.Load() && !c.users.Busy()) {
			close(c.shutdown.over)
			return
		}
	}
}
