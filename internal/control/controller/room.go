package controller

import (
	"sync"

	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// This file says when there is no room for further pods.

// A tally counts pods, in all and by namespace.
type tally struct {
	mu          sync.Mutex
	total       int
	byNamespace map[string]int
}

func (t *tally) add(namespace string, pods int) {
	if pods == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byNamespace == nil {
		t.byNamespace = map[string]int{}
	}
	t.total += pods
	t.byNamespace[namespace] += pods
	if t.byNamespace[namespace] == 0 {
		delete(t.byNamespace, namespace)
	}
}

func (t *tally) room(namespace string, more, limit int) commands.Room {
	t.mu.Lock()
	defer t.mu.Unlock()
	return commands.Room{Pods: more, Limit: limit, Used: t.total, UsedInNamespace: t.byNamespace[namespace]}
}

func (t *tally) fits(namespace string, more, limit int) bool {
	return t.room(namespace, more, limit).Fits()
}

// crowded keeps the queue for cells, and so memory, within its limit.
func (c *Controller) crowded(namespace string) error {
	if limit := c.Config.Limits.MaxWaitingPods; !c.observer.waiting.fits(namespace, 1, limit) {
		return commands.Refuse(commands.Unavailable, "%d pods are waiting for a cell, which is limits.maxWaitingPods; try again", limit)
	}
	return nil
}

// roomFor is crowded for Jobs. They make their pods unasked, so all that they can have at once count as waiting.
func (c *Controller) roomFor(namespace string, more int) (commands.Room, error) {
	room := c.observer.spokenFor.room(namespace, more, c.Config.Limits.MaxWaitingPods)
	switch {
	case more > room.Limit:
		return room, commands.Refuse(commands.TooLarge,
			"the Job would have %d more pods at once, and limits.maxWaitingPods is %d", more, room.Limit)
	case !room.Fits():
		return room, commands.Refuse(commands.Unavailable,
			"with %d more, waiting pods and the parallelism of unfinished Jobs would pass limits.maxWaitingPods, which is %d; try again",
			more, room.Limit)
	}
	return room, nil
}

// closed says why nothing can be created now, if that is so.
func (c *Controller) closed() error {
	if c.registry.GoingDown() {
		return commands.Refuse(commands.Unavailable, "the controller is going down")
	}
	return c.disk.RefuseNew()
}

// hasRoomToSpare is false while the disk's last room is kept for the pods that exist.
func (c *Controller) hasRoomToSpare() bool {
	return c.disk.Unwritable() == nil && c.disk.RefuseNew() == nil
}

// newReactor is the registry's, with the gateway's limits for what Jobs and CronJobs create. Their owners ask again until there is room.
func (c *Controller) newReactor(address reactor.Address, env reactor.Env) reactor.Reactor {
	made := c.registry.New(address, env)
	if address.Kind == events.KindPod || address.Kind == events.KindJob {
		return limited{made, c}
	}
	return made
}

type limited struct {
	reactor.Reactor
	controller *Controller
}

func (l limited) Receive(request reactor.Request) {
	if err := l.controller.refuseCreation(request.Message); err != nil {
		request.Reply(nil, err)
		return
	}
	l.Reactor.Receive(request)
}

func (c *Controller) refuseCreation(message reactor.Message) error {
	switch m := message.(type) {
	case protocol.TendPod:
		if m.Wish == protocol.Create {
			return c.disk.RefuseNew()
		}
	case protocol.TendJob:
		if m.Wish == protocol.Create && !c.store.Jobs.Get(m.Key).State.HasHad(m.UID) {
			_, err := c.roomFor(m.Key.Namespace, job.Demand(m.Job.Spec, 0))
			return err
		}
	}
	return nil
}
