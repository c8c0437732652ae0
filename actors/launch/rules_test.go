package launch

import (
	"errors"
	"testing"
	"time"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

func TestLaunch(t *testing.T) {
	machines := []events.Machine{{ID: "cell", Launch: "l"}}
	requested := rulestest.History{events.LaunchRequested{Count: 2, Deadline: rulestest.Start.Add(time.Minute)}}
	filled := events.LaunchFilled{Machines: machines}
	halted := events.LaunchHalted{SettledAt: rulestest.Start.Add(time.Minute)}
	trying := rulestest.Owed{
		protocol.LaunchMachines{Launch: "l", Count: 2},
		rulestest.Timer{At: time.Minute, GracePeriod: protocol.ReconnectGracePeriod, Command: overdue{about{"l"}}},
	}
	rulestest.Run(t, Rules{Deadline: time.Minute, Settle: time.Minute}, events.LaunchKey("l"), rulestest.Cases{
		"a launch is recorded before it is sent": {When: protocol.OrderCells{Count: 2}, Then: requested, Owes: trying},
		"a repeated order buys nothing": {
			Given: requested.And(events.LaunchClosed{}), When: protocol.OrderCells{Count: 2}, Owes: rulestest.Owed{},
		},
		"the machines that came are made nodes": {
			Given: requested, When: rulestest.Answer{Effect: "launch", Result: machines},
			Then: rulestest.History{filled}, Owes: rulestest.Owed{protocol.Enroll{Machines: machines}},
		},
		"a launch closes once they are nodes": {
			Given: requested.And(filled), When: rulestest.Answer{Effect: "enroll"},
			Then: rulestest.History{events.LaunchClosed{}}, Owes: rulestest.Owed{},
		},
		"an unknown outcome is tried again under the same ID": {
			Given: requested, When: rulestest.Answer{Effect: "launch", Err: errors.New("no answer")},
			Then: rulestest.History{events.LaunchDelayed{Tries: 1, RetryAt: rulestest.Start.Add(tryBackoff.Delay(1, "l"))}}, Owes: trying,
		},
		"an overdue launch waits for a listing": {
			Given: requested, When: rulestest.Answer{Effect: "deadline"},
			Then: rulestest.History{halted}, Owes: rulestest.Owed{protocol.ListMachines{}},
		},
		"a listing fills a launch with its own machines only": {
			Given: requested.And(halted), When: rulestest.Answer{Effect: "list", Result: []events.Machine{{ID: "other", Launch: "k"}, machines[0]}},
			Then: rulestest.History{filled},
		},
		"a failed listing settles nothing": {
			Given: requested.And(halted), When: rulestest.Answer{Effect: "list", Err: errors.New("throttled")},
		},
		"an open launch has no orphans":    {Given: requested, When: protocol.Disown{}, Refused: commands.Conflict},
		"a closed launch may have orphans": {Given: requested.And(events.LaunchClosed{}), When: protocol.Disown{}},
		"an unknown launch is closed before its machines are orphans": {
			When: protocol.Disown{}, Then: rulestest.History{events.LaunchClosed{Reason: "Unrecorded"}},
		},
		"a restored launch is not tried again": {
			Given: requested, When: protocol.Abandon{}, Then: rulestest.History{events.LaunchClosed{Reason: "Restored"}}, Owes: rulestest.Owed{},
		},
	})
}
