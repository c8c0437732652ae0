package audit_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/audit"
)

func TestMomentsAreReadAsPeopleWriteThem(t *testing.T) {
	now := time.Date(2030, 1, 31, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "2030-01-31T09:30:00Z", "3d": "2030-01-28T11:00:00Z", " 1d12h ": "2030-01-29T23:00:00Z",
		"2030-01-02": "2030-01-01T23:00:00Z", "2030-01-02 03:04": "2030-01-02T02:04:00Z", "2030-01-02T03:04:05": "2030-01-02T02:04:05Z",
		"2030-01-02T03:04:05.678Z":  "2030-01-02T03:04:05.678Z",
		"2030-01-02 03:04:05-02:00": "2030-01-02T05:04:05Z", "09:15": "2030-01-31T08:15:00Z",
		"2030-01-02 03:04:05 UTC": "2030-01-02T03:04:05Z", "2030-01-02 03:04:05.678 UTC+05:30": "2030-01-01T21:34:05.678Z",
		"2030-01-02 UTC-02:00": "2030-01-02T02:00:00Z", "09:15 UTC+14:00": "2030-01-31T19:15:00Z",
	} {
		if got, err := audit.ParseMoment(text, now); err != nil || got.Seq != 0 || got.Time.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q gives %v (%v), want %s", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", "-5", "-2h", "1d-2h", "1d5", "yesterday", "01/02/2030", "2030-02-30", "99999999999d", "99999999999999999999",
		"UTC", "42 UTC", "3d UTC", "09:15 UTC+5", "09:15 UTC+99:00", "2030-01-02T03:04:05+01:00 UTC",
	} {
		if got, err := audit.ParseMoment(text, now); err == nil {
			t.Errorf("%q gives %v", text, got)
		}
	}
}

func TestATimeAsTheLogPrintsItIncludesItsCommit(t *testing.T) {
	printed, _ := audit.ParseMoment("2030-01-02T03:04:05.678Z", time.Now())
	at := func(d time.Duration) events.Commit { return events.Commit{Seq: 1, Time: printed.Time.Add(d)} }
	if printed.Precedes(at(999*time.Microsecond)) || printed.Follows(at(0)) ||
		!printed.Precedes(at(time.Millisecond)) || !printed.Follows(at(-1)) {
		t.Error("the moment is not that millisecond")
	}
}

func TestAnUpperBoundIncludesAllThatItNames(t *testing.T) {
	zone, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2030, 1, 31, 12, 0, 0, 0, zone)
	for text, want := range map[string]struct{ firstLeftOut, endOfBill string }{
		"2030-01-02":               {"2030-01-02T23:00:00Z", "2030-01-02T23:00:00Z"},
		"2030-03-31":               {"2030-03-31T22:00:00Z", "2030-03-31T22:00:00Z"},
		"14:05":                    {"2030-01-31T13:06:00Z", "2030-01-31T13:06:00Z"},
		"2030-01-02T03:04Z":        {"2030-01-02T03:05:00Z", "2030-01-02T03:05:00Z"},
		"2030-01-02T03:04:05Z":     {"2030-01-02T03:04:06Z", "2030-01-02T03:04:05Z"},
		"2030-01-02T03:04:05.678Z": {"2030-01-02T03:04:05.679Z", "2030-01-02T03:04:05.678Z"},
	} {
		until, _ := audit.ParseMoment(text, now)
		edge, _ := time.Parse(time.RFC3339, want.firstLeftOut)
		if until.Last().Precedes(events.Commit{Time: edge.Add(-1)}) || !until.Last().Precedes(events.Commit{Time: edge}) {
			t.Errorf("%s does not end just before %s", text, want.firstLeftOut)
		}
		if got := until.End().Time.UTC().Format(time.RFC3339Nano); got != want.endOfBill {
			t.Errorf("a bill until %s ends at %s, want %s", text, got, want.endOfBill)
		}
	}
}
