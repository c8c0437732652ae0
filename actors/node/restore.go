package node

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// How a node whose history comes from a backup catches up with its agent.

const accountTimeout = 5 * time.Second

// accounted is the agent's answer.
type accounted struct {
	node string
	// round is the state's when it was asked.
	round   uint64
	account protocol.Account
}

func (a accounted) To() reactor.Address { return events.NodeKey(a.node) }

func (s State) doubt() shell.Decision {
	if !s.Exists() || s.Ending != nil || s.SetAside != nil || s.doubted || s.Machine.IsHost() && s.Key == "" {
		return shell.Decision{}
	}
	return shell.Record(events.NodeRestored{})
}

func (r Rules) setAside(s State, machine events.Machine, now time.Time) shell.Decision {
	if s.Exists() {
		return shell.Decision{}
	}
	return shell.Record(append(r.register(s, machine, now), events.NodeSetAside{Message: "the log was restored from a backup that does not have this machine"})...)
}

func (s State) accounted(c accounted) shell.Decision {
	if !s.doubted || c.round != s.round || s.Ending != nil {
		return shell.Decision{}
	}
	account := events.NodeAccounted{Epochs: map[string]uint64{}}
	for _, name := range slices.Sorted(maps.Keys(c.account)) {
		slot := c.account[name]
		if account.Epochs[name] = slot.Floor + 1; slot.Claim != (events.Claim{}) && !s.slot(name).heldBy(slot.Claim) {
			account.Strays = append(account.Strays, slot.Claim)
		}
	}
	switch working := slices.ContainsFunc(account.Strays, isWorkload); {
	case working && !s.Machine.IsHost():
		return shell.Record(account, events.NodeSetAside{Message: "the log was restored from a backup that does not have this cell's pod"})
	case working && (s.Cordon == nil || s.Cordon.Force): // A drain that was forced did not mean these.
		return shell.Record(account, events.NodeCordoned{Drain: s.Cordon != nil})
	case !s.Machine.IsHost() && c.account[protocol.WorkloadSlot].Floor > 0 && s.slot(protocol.WorkloadSlot).Holder == nil:
		return shell.Record(account, events.NodeEnding{Reason: protocol.EndUsed, Message: "it has had a workload since the backup"})
	}
	return shell.Record(account)
}

func isWorkload(claim events.Claim) bool { return !protocol.IsDaemonSlot(claim.Slot) }

// dueStrays leaves out the workloads that a cordon protects. An uncordon, or a drain by force, gives them up.
func (s State) dueStrays() []events.Claim {
	return slices.DeleteFunc(slices.Clone(s.Strays), func(claim events.Claim) bool {
		return s.SetAside != nil || isWorkload(claim) && s.Cordon != nil && !s.Cordon.Force
	})
}

func (s State) inDoubt() bool { return s.doubted || s.SetAside != nil || len(s.dueStrays()) > 0 }

func (s State) owedSinceRestore() (effects []shell.Effect) {
	if s.Ending != nil {
		return nil
	}
	if node, round := s.Machine.ID, s.round; s.doubted {
		effects = append(effects, shell.Effect{
			ID: fmt.Sprint("account/", round), Message: protocol.AskAccount{Node: node}, Timeout: accountTimeout,
			Then: func(answer reactor.Result, err error) reactor.Message {
				if err != nil {
					return nil
				}
				return accounted{node, round, answer.(protocol.Account)}
			},
		})
	}
	for _, claim := range s.dueStrays() {
		effects = append(effects, shell.Effect{
			ID: fmt.Sprint("stray/", claim.Slot, "/", claim.Epoch), Message: protocol.Scrub{Claim: claim}, Then: shell.OnSuccess(scrubbed{claim}),
		})
	}
	return effects
}

func (s State) evolveAccount(account events.NodeAccounted) State {
	s.doubted, s.Strays = false, account.Strays
	for _, name := range slices.Sorted(maps.Keys(account.Epochs)) {
		s.slots = s.withSlot(name, func(slot *slot) {
			if slot.nextEpoch = account.Epochs[name]; slot.Holder == nil {
				slot.Epoch = max(slot.Epoch, slot.nextEpoch)
			}
		})
	}
	return s
}
