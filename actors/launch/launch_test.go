package launch

import (
	"fmt"
	"testing"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

var ordered = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func failed(try int, class fault.Class) answered {
	return answered{tries: try, err: fault.New(class, "no")}
}

func listing(count int, early bool) listed {
	machines := make([]events.Machine, count)
	for i := range machines {
		machines[i].Launch = "l"
	}
	return listed{machines: machines, early: early}
}

func TestALaunchIsClosedOnlyOnceItsOutcomeIsKnown(t *testing.T) {
	cloud := Rules{Deadline: time.Minute, Settle: time.Minute}
	restarted := cloud
	restarted.Since = ordered.Add(time.Second)
	type story = []reactor.Message
	for name, c := range map[string]struct {
		rules Rules
		story story
		last  events.Event
	}{
		"a shortage":                  {cloud, story{failed(0, fault.NoCapacity)}, events.LaunchClosed{}},
		"a shortage after throttling": {cloud, story{failed(0, fault.Deferred), failed(1, fault.NoCapacity)}, events.LaunchClosed{}},
		"a shortage after silence": {
			cloud, story{failed(0, fault.Unreachable), failed(1, fault.Deferred), failed(2, fault.NoCapacity)}, events.LaunchDelayed{},
		},
		"an empty answer after silence":     {cloud, story{failed(0, fault.Unreachable), answered{tries: 1}}, events.LaunchDelayed{}},
		"a shortage after a restart":        {restarted, story{failed(0, fault.OverQuota)}, events.LaunchDelayed{}},
		"a shortage where nothing can hide": {Rules{}, story{failed(0, fault.Unreachable), failed(1, fault.NoCapacity)}, events.LaunchClosed{}},
		"a halt during a try":               {cloud, story{protocol.Halt{}}, events.LaunchRequested{}},
		"a halt after throttling":           {cloud, story{failed(0, fault.Deferred), protocol.Halt{}}, events.LaunchClosed{}},
		"a halt after the deadline":         {cloud, story{overdue{}, protocol.Halt{}}, events.LaunchHalted{}},
		"an early listing of a part": {
			cloud, story{failed(0, fault.Unreachable), protocol.Halt{}, listing(1, true)}, events.LaunchHalted{},
		},
		"an early listing of the whole": {
			cloud, story{failed(0, fault.Unreachable), protocol.Halt{}, listing(2, true)}, events.LaunchFilled{},
		},
		"a settled listing of nothing": {
			cloud, story{failed(0, fault.Unreachable), protocol.Halt{}, listing(0, false)}, events.LaunchClosed{},
		},
	} {
		var (
			s    State
			last events.Event
		)
		for _, command := range append(story{protocol.OrderCells{Count: 2}}, c.story...) {
			decision, err := c.rules.Decide(s, command, ordered)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			for _, last = range decision.Events {
				s = c.rules.Evolve(s, last, events.Commit{Name: "l", Time: ordered})
			}
		}
		if fmt.Sprintf("%T", last) != fmt.Sprintf("%T", c.last) {
			t.Errorf("%s ends with %#v, want a %T", name, last, c.last)
		}
	}
}

func TestATombstoneRemembersWhenItsLaunchWasRequested(t *testing.T) {
	var rules Rules
	closed := rules.Evolve(rules.Evolve(State{}, events.LaunchRequested{}, events.Commit{Seq: 7}), events.LaunchClosed{},
		events.Commit{Seq: 8})
	tombstone, _ := rules.Tombstone(closed)
	if s := rules.Evolve(State{}, tombstone, events.Commit{Seq: 9}); !s.RequestedAfter(6) || s.RequestedAfter(7) {
		t.Errorf("the tombstone is %+v", tombstone)
	}
}
