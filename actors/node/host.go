package node

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/kube/placement"
)

// A host is a machine of the user's own. It runs several workloads at a time, is scrubbed after each,
// and is never terminated. After it has been removed, it may join again with a new key.
type host struct{ State }

// enlist gives the events that make a host of this name, if it is not one now.
func (r Rules) enlist(s State, name string) (events.List, error) {
	switch {
	case s.Exists() && !s.Machine.IsHost():
		return nil, commands.Refuse(commands.Conflict, "%s is the name of a cell; give the host another", name)
	case s.Exists() && !s.Terminated:
		return nil, nil
	case len(s.Holders()) > 0:
		return nil, commands.Refuse(commands.Unavailable, "the pods of the deleted node %s are still leaving it; try again", name)
	}
	return events.List{events.NodeRegistered{Machine: protocol.Host(name), Heartbeat: metav1.Duration{Duration: r.Heartbeat}}}, nil
}

func (r Rules) joinAsHost(s State, c protocol.Join) (entity.Decision, error) {
	facts, err := r.enlist(s, c.Machine.ID)
	switch live := len(facts) == 0; {
	case err != nil || live && s.Key == c.Key:
		return entity.Decision{}, err
	case live && s.Key != "":
		return entity.Decision{}, commands.Refuse(commands.Conflict,
			"node %s has joined with another key; delete the node first, or give this host another name", c.Machine.ID)
	case slices.Contains(s.usedKeys, c.Key):
		return entity.Decision{}, commands.Refuse(commands.Forbidden, "node %s was deleted, so its key is of no use any more", c.Machine.ID)
	}
	return entity.Record(append(facts, events.NodeJoined{Key: c.Key})...), nil
}

func (s State) readmit(c protocol.Readmit) error {
	switch {
	case !s.Machine.IsHost() || !slices.Contains(s.usedKeys, c.Key):
		return commands.Refuse(commands.NotFound, "no node %s has joined with this key", c.Node)
	case s.Terminated || s.Key != c.Key:
		return commands.Refuse(commands.Forbidden, "node %s has been deleted", c.Node)
	}
	return nil
}

func (r Rules) declare(s State, c protocol.Declare, now time.Time) (entity.Decision, error) {
	facts, err := r.enlist(s, c.Node)
	last := s.Declared
	if len(facts) > 0 {
		last = events.NodeDeclared{}
	}
	c.Taints = stamped(c.Taints, last.Taints, now)
	switch {
	case err != nil || equality.Semantic.DeepEqual(last, c.NodeDeclared):
		return entity.Decision{}, err
	case last.Source != "" && c.Source != events.FromConfiguration && (last.Source != c.Source || last.Instance != c.Instance):
		return entity.Decision{}, commands.Refuse(commands.Conflict, "node %s comes from the %s", c.Node, last.Source)
	}
	return entity.Record(append(facts, c.NodeDeclared)...), nil
}

func (s State) withdraw(c protocol.Withdraw) entity.Decision {
	if !s.Machine.IsHost() || s.Terminated || s.Declared.Source != c.Source {
		return entity.Decision{}
	}
	return entity.Record(events.NodeDeclared{})
}

func (host) firstStage() commands.Stage     { return commands.StageExpected }
func (h host) hasAgent() bool               { return h.Key != "" }
func (host) used() bool                     { return false }
func (host) goneForGood() bool              { return false }
func (h host) mayWriteOff() bool            { return h.silent() }
func (host) mayEnd(string) bool             { return false }
func (host) owedToMachine() []entity.Effect { return nil }

// takesInfo follows every change, since a host may be upgraded or get other slots.
func (h host) takesInfo(verdict protocol.SetReadiness) bool {
	return h.booting() || verdict.Ready != corev1.ConditionUnknown && !equality.Semantic.DeepEqual(verdict.Info, h.Info)
}

func (h host) lacksRoom(grant events.SlotClaimed) string {
	var taken placement.Footprint
	for _, other := range h.slots {
		if other.WrittenOff != nil {
			return "has yet to be scrubbed"
		}
		if !protocol.IsDaemonSlot(other.Name) {
			taken = taken.Plus(other.Footprint)
		}
	}
	wanted, capacity := placement.Measure(grant.Requests, grant.Ports), placement.Measure(h.Info.Capacity, nil)
	return cmp.Or(h.lacksSlot(grant.Claim.Slot, h.Info.Slots), wanted.Lacks(capacity, taken))
}

func (h host) remove(message string) events.List {
	return h.clearingAll(events.HostRemoved{Message: message})
}

// afterResync protects unknown workloads with a cordon. That replaces a forced drain, which was ordered without knowing of them.
func (h host) afterResync(_ protocol.SlotReport, unknownWorkload bool) events.List {
	if unknownWorkload && (h.Cordon == nil || h.Cordon.Force) {
		return events.List{events.NodeCordoned{Drain: h.Cordon != nil}}
	}
	return nil
}

func (h host) describe(state *commands.NodeState) {
	if state.Ready == "" {
		state.Ready, state.Reason = corev1.ConditionFalse, "AgentNotJoined"
	}
	state.Workloads = len(h.Workloads())
}
