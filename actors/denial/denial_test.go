package denial

import (
	"slices"
	"testing"
	"time"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

func TestDenialsAreRecordedAtABoundedRate(t *testing.T) {
	denied := events.CommandDenied{Verb: "delete", Kind: "pod"}
	one, record := rulestest.History{denied}, Record{Denied: denied}
	burst := slices.Repeat(one, Burst)
	rulestest.Run(t, Rules{}, events.DenialKey("ann", rulestest.Start), rulestest.Cases{
		"the first is recorded, and nothing is owed": {When: record, Then: one, Owes: rulestest.Owed{}},
		"so is the last of a burst":                  {Given: burst[1:], When: record, Then: one},
		"the next is too soon":                       {Given: burst, When: record, After: Interval - 1, Refused: commands.Conflict},
		"until an interval has passed":               {Given: burst, When: record, After: Interval, Then: one},
		"which pays for only one":                    {Given: burst.And(denied), When: record, After: Interval, Refused: commands.Conflict},
		"a controller that stops has the last word":  {Given: burst, When: Record{Denied: denied, Parting: true}, Then: one},
		"a clock that is set back holds nothing up":  {Given: burst, When: record, After: -time.Hour, Then: one},
	})
}

func TestEachDayHasAnEntityOfItsOwn(t *testing.T) {
	today, tomorrow := events.DenialKey("a.b", rulestest.Start), events.DenialKey("a.b", rulestest.Start.Add(24*time.Hour))
	if today.Subject() != "cell.log.denial.a_b-2030-01-01" || tomorrow == today {
		t.Errorf("the subjects are %s and %s", today.Subject(), tomorrow.Subject())
	}
}
