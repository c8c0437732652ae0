package node

import (
	"testing"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

func TestAMachineThatTheLogDoesNotKnowIsEndedOnlyWithoutAPod(t *testing.T) {
	machine := events.Machine{ID: "cell", Launch: "lost", Provider: "fake"}
	join, ready := protocol.Join{Machine: machine, Key: "key", Unexpected: true}, protocol.SetReadiness{Ready: "True"}
	withPod := protocol.SlotReport{protocol.WorkloadSlot: {Claim: events.Claim{Pod: "job", Slot: protocol.WorkloadSlot}, Has: true}}
	surplus := protocol.EndNode{Reason: protocol.EndSurplus}
	for name, c := range map[string]struct {
		story []reactor.Message
		want  commands.Stage
	}{
		"an idle orphan": {[]reactor.Message{protocol.Condemn{Machine: machine}}, commands.StageTerminating},
		"an orphan with a pod": {
			[]reactor.Message{protocol.Condemn{Machine: machine, Pod: "a/b"}, protocol.Condemn{Machine: machine}}, commands.StageSetAside,
		},
		"one that was ended before": {
			[]reactor.Message{protocol.Condemn{Machine: machine}, terminated{}, protocol.Condemn{Machine: machine, Pod: "a/b"}},
			commands.StageTerminating,
		},
		"one that has only logged in":  {[]reactor.Message{join, ready, surplus}, commands.StageIdle},
		"one whose agent has a pod":    {[]reactor.Message{join, ready, reported{round: 1, report: withPod}, surplus}, commands.StageSetAside},
		"one whose agent has had none": {[]reactor.Message{join, ready, reported{round: 1}, surplus}, commands.StageTerminating},
	} {
		t.Run(name, func(t *testing.T) {
			var rules Rules
			var s State
			for _, command := range c.story {
				decision, _ := rules.Decide(s, command, time.Time{}) // A refusal has no events.
				for _, event := range decision.Events {
					s = rules.Evolve(s, event, events.Commit{})
				}
			}
			if s.Stage() != c.want {
				t.Errorf("it is %s, want %s", s.Stage(), c.want)
			}
		})
	}
}
