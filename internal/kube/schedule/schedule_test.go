package schedule_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/kube/schedule"
)

func TestTheTimesOfASchedule(t *testing.T) {
	// Each case has a moment, and then the times that follow it.
	for name, c := range map[string]struct{ expression, zone, times string }{
		"a macro":                    {"@daily", "UTC", "2030-01-01T00:00Z 2030-01-02T00:00Z"},
		"a zone":                     {"0 2 * * *", "Asia/Kolkata", "2030-01-01T00:00Z 2030-01-01T20:30Z"},
		"either day matches":         {"0 0 13 * fri", "UTC", "2030-01-10T00:00Z 2030-01-11T00:00Z 2030-01-13T00:00Z"},
		"a leap day":                 {"0 0 29 2 *", "Europe/Berlin", "2029-01-01T00:00Z 2032-02-28T23:00Z"},
		"the end of a leap year":     {"0 12 * * *", "Europe/Berlin", "2040-12-30T11:00Z 2040-12-31T11:00Z 2041-01-01T11:00Z"},
		"once when clocks go back":   {"0 2 * * *", "Europe/Berlin", "2030-10-26T00:00Z 2030-10-27T00:00Z 2030-10-28T01:00Z"},
		"not in the repeated hour":   {"30 2 * * *", "Europe/Berlin", "2030-10-27T01:10Z 2030-10-28T01:30Z"},
		"when clocks go forward":     {"0 2 * * *", "America/Los_Angeles", "2030-03-09T10:00Z 2030-03-10T10:00Z 2030-03-11T09:00Z"},
		"skipped readings share one": {"*/20 2,3 * * *", "America/Los_Angeles", "2030-03-10T09:00Z 2030-03-10T10:00Z 2030-03-10T10:20Z"},
		"a midnight that is skipped": {"@daily", "America/Sao_Paulo", "2018-11-03T03:00Z 2018-11-04T03:00Z 2018-11-05T02:00Z"},
		"a day that is skipped":      {"0 9 * * *", "Pacific/Apia", "2011-12-29T19:00Z 2011-12-30T10:00Z 2011-12-30T19:00Z"},
		"a change of half an hour":   {"15 2 * * *", "Australia/Lord_Howe", "2030-10-05T00:00Z 2030-10-05T15:30Z 2030-10-06T15:15Z"},
		"hourly, back":               {"30 * * * *", "Europe/Berlin", "2030-10-26T23:30Z 2030-10-27T00:30Z 2030-10-27T01:30Z 2030-10-27T02:30Z"},
		"hourly, forward":            {"30 * * * *", "Europe/Berlin", "2030-03-30T23:30Z 2030-03-31T00:30Z 2030-03-31T01:30Z"},
	} {
		zone, err := schedule.Zone(&c.zone)
		if err != nil {
			t.Fatal(err)
		}
		s, err := schedule.Parse(c.expression, zone)
		if err != nil {
			t.Fatal(err)
		}
		const layout = "2006-01-02T15:04Z"
		times := strings.Fields(c.times)
		for i, want := range times[1:] {
			after, _ := time.Parse(layout, times[i])
			if got := s.Next(after).Format(layout); got != want {
				t.Errorf("%s: after %s comes %s, want %s", name, times[i], got, want)
			}
		}
	}
}

func TestEachDayOfTwentyYearsHasOneRun(t *testing.T) {
	for _, name := range []string{"Europe/Berlin", "America/Los_Angeles", "Australia/Lord_Howe"} {
		zone, _ := schedule.Zone(&name)
		s, _ := schedule.Parse("15 2 * * *", zone)
		at := time.Date(2025, 1, 1, 0, 0, 0, 0, zone)
		for day := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() < 2045; day = day.AddDate(0, 0, 1) {
			at = s.Next(at)
			if at.In(zone).Format(time.DateOnly) != day.Format(time.DateOnly) {
				t.Fatalf("in %s, the run for %s is at %s", name, day, at.In(zone))
			}
		}
	}
}

func TestWhatIsRefused(t *testing.T) {
	for _, expression := range []string{
		"", "* * * *", "0 * * * * *", "60 * * * *", "@every 5m", "TZ=UTC", "CRON_TZ=UTC * * * * *", "0 0 30 2 *",
	} {
		if _, err := schedule.Parse(expression, time.UTC); err == nil {
			t.Errorf("the schedule %q is accepted", expression)
		}
	}
	for _, name := range []string{"", "Local", "Mars/Olympus", "../etc/passwd", "Europe//Berlin", "+02:00"} {
		if _, err := schedule.Zone(&name); err == nil {
			t.Errorf("the zone %q is accepted", name)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("*/5 1-3,7 ? jan-jun mon")
	f.Fuzz(func(t *testing.T, expression string) {
		now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		if s, err := schedule.Parse(expression, time.UTC); err == nil && !s.Next(now).After(now) {
			t.Errorf("%q gives %s", expression, s.Next(now))
		}
	})
}
