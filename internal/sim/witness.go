package sim

import (
	"maps"
	"slices"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
)

// An actor that only proposes may rightly act on old news, so the log cannot show
// it wrong. A witness hears all that one incarnation of it hears, and holds what
// it does against that.
type witness struct {
	*world
	nodes map[string]protocol.NodeSummary
	pods  map[events.Key]protocol.PodSummary
	sets  map[events.Key]protocol.DaemonSetSummary
	// heard counts the summaries. At that count, each entity was last heard of,
	// and each pod began to wait.
	heard               int
	heardAt, waitsSince map[events.Key]int
	draining            bool
}

// witnessed gives the fleet's reactor, with a witness where there is one for it.
func (c *controller) witnessed(address reactor.Address, env reactor.Env) reactor.Reactor {
	switch address {
	case protocol.Dispenser:
		w := c.newWitness()
		return overheard{c.fleet.New(address, env), w.hearAsDispenser}
	case protocol.Daemons:
		w := c.newWitness()
		return overheard{c.fleet.New(address, newRollouts(w, env)), w.hear}
	case protocol.Registrar:
		return c.fleet.New(address, &listings{Env: env, world: c.world})
	}
	return c.fleet.New(address, env)
}

// newWitness knows what a new actor is told at its start.
func (c *controller) newWitness() *witness {
	w := &witness{
		world: c.world, nodes: map[string]protocol.NodeSummary{}, pods: map[events.Key]protocol.PodSummary{}, sets: map[events.Key]protocol.DaemonSetSummary{},
		heardAt: map[events.Key]int{}, waitsSince: map[events.Key]int{},
	}
	for _, key := range slices.SortedFunc(maps.Keys(c.seen), events.Key.Compare) {
		switch seq := c.seen[key]; {
		case seq == 0:
		case key.Kind == events.KindPod && c.oracle.pods.bySeq[seq].State.Pod != nil:
			w.learn(c.oracle.pods.bySeq[seq].State.Summary())
		case key.Kind == events.KindNode:
			w.learn(c.oracle.nodes.bySeq[seq].State.Summary())
		case key.Kind == events.KindDaemonSet:
			w.learn(c.oracle.sets.bySeq[seq].State.Summary())
		}
	}
	return w
}

func (w *witness) hear(request reactor.Request) reactor.Request {
	switch m := request.Message.(type) {
	case protocol.Summary:
		w.learn(m)
	case protocol.Drain:
		w.draining = true
	}
	return request
}

func (w *witness) learn(summary protocol.Summary) {
	w.heard++
	switch s := summary.(type) {
	case protocol.NodeSummary:
		w.nodes[s.Machine.ID] = s
	case protocol.PodSummary:
		if last := w.pods[s.Key]; last.Order != s.Order || last.Wants != s.Wants {
			w.waitsSince[s.Key] = w.heard
		}
		w.pods[s.Key] = s
	case protocol.DaemonSetSummary:
		if last := w.sets[s.Key]; last.Applied == s.Applied && last.Deleting == s.Deleting {
			return // Only its status has changed.
		}
		w.sets[s.Key] = s
	}
	w.heardAt[summary.To()] = w.heard
}

type overheard struct {
	reactor.Reactor
	hear func(reactor.Request) reactor.Request
}

func (o overheard) Receive(request reactor.Request) { o.Reactor.Receive(o.hear(request)) }
