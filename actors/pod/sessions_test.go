package pod

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func execWith(id string) events.SessionOpened {
	return events.SessionOpened{ID: id, Kind: events.SessionExec, Container: "main"}
}

func closedAs(id string, reason events.SessionReason) events.SessionClosed {
	return events.SessionClosed{ID: id, Kind: events.SessionExec, SessionEnd: events.SessionEnd{Reason: reason}}
}

func TestEachSessionIsClosedOnce(t *testing.T) {
	open := job.running.And(execWith("x"))
	ask := protocol.AwaitSessionEnd{Claim: claim, ID: "x"}
	seven := events.SessionEnd{ExitCode: new(int32(7))}
	exited := events.SessionClosed{ID: "x", Kind: events.SessionExec, SessionEnd: seven}
	answer := rulestest.Answer{Effect: "session/x", Result: seven}
	late := sessionAnswered{about{claim}, "x", seven}
	gone := rulestest.Answer{Effect: "release"}
	next := podWith(never)
	next.UID = "a-2"
	full := job.running
	for i := range maxOpenSessions {
		full = full.And(execWith(fmt.Sprint(i)))
	}
	run(t, rulestest.Cases{
		"the pod asks its node for the end": {Given: open, Owes: rulestest.Owed{ask}},
		"and records it":                    {Given: open, When: answer, Then: rulestest.History{exited}, Owes: rulestest.Owed{}},
		"or asks again": {
			Given: open, When: rulestest.Answer{Effect: "session/x", Result: events.SessionEnd{}}, Owes: rulestest.Owed{ask},
		},
		"silence closes nothing": {
			Given: open, When: rulestest.Answer{Effect: "session/x", Err: fault.New(fault.Unreachable, "silence")}, Owes: rulestest.Owed{ask},
		},
		"an agent that does not know the question is not asked again": {
			Given: open, When: rulestest.Answer{Effect: "session/x", Err: fault.New(fault.Cell, "this build does not know")},
			Then: rulestest.History{closedAs("x", events.SessionUntracked)}, Owes: rulestest.Owed{},
		},
		"a second answer records nothing":  {Given: open.And(exited), When: late},
		"a second opening records nothing": {Given: open, When: protocol.OpenSession{Session: execWith("x")}},
		"a late answer does not touch the next pod of the name": {
			Given: open.And(events.PodCreated{Pod: next}), When: late,
		},
		"an exit code still counts during the release": {Given: open.And(succeeded...), When: answer, Then: rulestest.History{exited}},
		"a pod that has ended closes the rest": {
			Given: open.And(execWith("y"), execWith("z"), exited).And(succeeded...), When: gone,
			Then: rulestest.History{closedAs("y", events.SessionPodEnded), closedAs("z", events.SessionPodEnded), unbound},
		},
		"so does a deleted pod, before it is gone": {
			Given: open.And(deleting).And(succeeded...), When: gone,
			Then: rulestest.History{closedAs("x", events.SessionPodEnded), unbound, events.PodDeleted{}}, Owes: rulestest.Owed{},
		},
		"and one that moves": {
			Given: service.running.And(execWith("x"), events.AttemptEnded{Reason: "CellLost"}), When: gone,
			Then: rulestest.History{closedAs("x", events.SessionPodMoved), unbound},
		},
		"an earlier release's session is not asked for": {Given: job.running.And(execWith("")), Owes: rulestest.Owed{}},
		"or closed":                     {Given: job.running.And(execWith("")).And(succeeded...), When: gone, Then: rulestest.History{unbound}},
		"the open sessions are bounded": {Given: full, When: protocol.OpenSession{Session: execWith("x")}, Refused: commands.Conflict},
	})
}

func TestClosedSessionsSurvivePacking(t *testing.T) {
	before := rulestest.Fold(testRules, podKey, job.running.And(execWith("x"), closedAs("x", events.SessionLost))).Attempt
	packed, err := json.Marshal(before)
	testbed.Must(t, err)
	var after Attempt
	testbed.Must(t, json.Unmarshal(packed, &after))
	if !reflect.DeepEqual(before.Sessions, after.Sessions) {
		t.Errorf("%#v comes back as %#v, so memory would differ from a replay", before.Sessions, after.Sessions)
	}
}
