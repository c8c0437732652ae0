package inventory

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
)

const listEvery = time.Minute

// A rig is an inventory, with the provider and the registry around it.
type rig struct {
	reactortest.Env
	t         *testing.T
	inventory reactor.Reactor
	// errs has the error with which each type of message is answered, if any.
	errs     map[string]error
	occupant string
	restored bool
	searched uint64
	listed   error
}

func (r *rig) IsUnknownMachine(events.Machine) bool { return r.restored }
func (*rig) CountOrphans(int)                       {}
func (r *rig) Searched(down uint64)                 { r.searched = down }
func (r *rig) Listed(err error)                     { r.listed = err }

func start(t *testing.T, summaries ...reactor.Message) *rig {
	r := &rig{t: t, errs: map[string]error{}}
	r.inventory = New(&r.Env, listEvery, r)
	for _, summary := range summaries {
		reactortest.Tell(r.inventory, summary)
	}
	r.inventory.Start()
	return r
}

// list answers one listing, and gives the commands for nodes that follow from it.
func (r *rig) list(machines ...events.Machine) (sent []reactor.Message) {
	for calls := r.Take(); len(calls) > 0; calls = append(calls[1:], r.Take()...) {
		var result reactor.Result
		switch m := calls[0].Message.(type) {
		case protocol.ListMachines:
			result = machines
		case protocol.AskOccupant:
			result = r.occupant
		case protocol.Disown:
		default:
			sent = append(sent, m)
		}
		calls[0].Reply(result, r.errs[fmt.Sprintf("%T", calls[0].Message)])
	}
	r.Advance(listEvery)
	return sent
}

func (r *rig) want(got []reactor.Message, want ...reactor.Message) {
	r.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Fatalf("the commands differ (-want +got):\n%s", diff)
	}
}

var cell = events.Machine{ID: "cell", Launch: "l"}

func TestAnOrphanIsCondemnedAfterTwoListingsInARow(t *testing.T) {
	r := start(t)
	r.want(r.list(cell))
	r.want(r.list())
	r.want(r.list(cell))
	r.want(r.list(cell), protocol.Condemn{Machine: cell})
}

func TestANodesMachineIsLeftAlone(t *testing.T) {
	r := start(t, protocol.NodeSummary{Machine: cell})
	r.want(r.list(cell))
	r.want(r.list(cell))
}

func TestTheMachineOfAnOpenLaunchIsRegistered(t *testing.T) {
	r := start(t, protocol.LaunchSummary{ID: "l", Open: true})
	r.want(r.list(cell), protocol.Register{Machine: cell})
}

func TestAMachineThatARestoredLogDoesNotKnowGoesToTheRestorer(t *testing.T) {
	r := start(t)
	r.restored = true
	for range 2 {
		r.want(r.list(cell), protocol.Receive{Join: protocol.Join{Machine: cell}})
	}
}

func TestAnOrphansPodIsNamedSoThatItIsNotEnded(t *testing.T) {
	r := start(t)
	r.occupant = "default/a"
	r.want(r.list(cell))
	r.want(r.list(cell), protocol.Condemn{Machine: cell, Pod: "default/a"})
}

func TestNoOrphanIsCondemnedWhileAStepFails(t *testing.T) {
	for _, step := range []string{"protocol.ListMachines", "protocol.AskOccupant", "protocol.Disown"} {
		t.Run(step, func(t *testing.T) {
			r := start(t)
			r.want(r.list(cell))
			r.errs[step] = errors.New("no")
			r.want(r.list(cell))
			clear(r.errs)
			r.want(r.list(cell), protocol.Condemn{Machine: cell})
		})
	}
}

func TestOrphansAreEndedAtABoundedRateExceptInADown(t *testing.T) {
	var many []events.Machine
	for i := range MaxEndedPerListing + 5 {
		many = append(many, events.Machine{ID: fmt.Sprint("cell-", i)})
	}
	for down, want := range map[bool]int{false: MaxEndedPerListing, true: len(many)} {
		r := start(t, protocol.DeletionSummary{Key: events.ClusterKey, Seq: 1, Open: down})
		r.want(r.list(many...))
		if got := len(r.list(many...)); got != want {
			t.Errorf("%d are ended after one listing, want %d (down: %t)", got, want, down)
		}
	}
}

func TestADownWaitsUntilTheProviderHasListedItsMachines(t *testing.T) {
	r := start(t, protocol.DeletionSummary{Key: events.ClusterKey, Seq: 7, Open: true})
	refusal := errors.New("no")
	r.errs["protocol.ListMachines"] = refusal
	r.want(r.list(cell))
	if r.searched != 0 || !errors.Is(r.listed, refusal) {
		t.Fatalf("after a failed listing, the down %d need not wait, and the registry knows of %v", r.searched, r.listed)
	}
	clear(r.errs)
	r.want(r.list(cell))
	r.want(r.list(cell), protocol.Condemn{Machine: cell})
	if r.searched != 7 || r.listed != nil {
		t.Errorf("after two listings, the down %d need not wait, and the registry knows of %v", r.searched, r.listed)
	}
}
