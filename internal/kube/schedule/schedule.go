// Package schedule reads a CronJob's schedule, and gives its times through changes of the clocks.
package schedule

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // A small image has no zones of its own.

	"github.com/robfig/cron/v3"
)

// A Schedule is a cron expression in a time zone.
type Schedule struct {
	// wall works on a clock's readings, written as times in UTC. The library's own zones run twice or not at all when clocks change.
	wall *cron.SpecSchedule
	zone *time.Location
}

// zones has each zone that has been loaded, so that the rules of a CronJob read no file.
var zones sync.Map

// Zone gives the zone with an IANA name, and UTC for nil.
func Zone(name *string) (*time.Location, error) {
	if name == nil {
		return time.UTC, nil
	}
	if zone, known := zones.Load(*name); known {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(*name)
	if err != nil || *name == "" || strings.EqualFold(*name, "Local") || strings.Contains(*name, "//") || strings.Contains(*name, ".") {
		return nil, errors.New("is not the IANA name of a time zone, such as Europe/Berlin")
	}
	zones.Store(*name, zone)
	return zone, nil
}

// Parse reads five fields, or a macro such as @daily.
func Parse(expression string, zone *time.Location) (Schedule, error) {
	switch expression = strings.TrimSpace(expression); {
	case strings.Contains(expression, "TZ"):
		return Schedule{}, errors.New("cannot name a time zone; use spec.timeZone")
	case strings.HasPrefix(expression, "@every"):
		return Schedule{}, errors.New("@every has no fixed times; write five fields, such as */5 * * * *")
	}
	parsed, err := cron.ParseStandard("TZ=UTC " + expression)
	if err != nil {
		return Schedule{}, fmt.Errorf("is not five fields or a macro such as @daily: %w", err)
	}
	s := Schedule{wall: parsed.(*cron.SpecSchedule), zone: zone}
	if s.wall.Next(time.Unix(0, 0).UTC()).IsZero() {
		return Schedule{}, errors.New("names a day that never comes")
	}
	return s, nil
}

// Next gives the first scheduled time after a moment, in UTC, or a zero time if none comes within five years.
//
// A reading of the clock that a change skips is due at the change, and a reading that comes twice is due only
// the first time. A schedule for every hour just follows the clock, so that its runs stay evenly spaced.
func (s Schedule) Next(after time.Time) time.Time {
	after = after.UTC()
	// Each round looks at one period in which the zone's offset stays the same.
	start, _ := after.In(s.zone).ZoneBounds()
	for within := after; ; {
		offset := s.offsetAt(within)
		lastReading := start.Add(s.offsetAt(start.Add(-time.Second)) - time.Second)
		if s.isHourly() {
			lastReading = start.Add(offset - time.Second)
		}
		if within.Equal(after) && after.Add(offset).After(lastReading) {
			lastReading = after.Add(offset)
		}
		reading := s.wall.Next(lastReading.UTC())
		if reading.IsZero() {
			return reading
		}
		next, end := reading.Add(-offset), s.endOfPeriod(within)
		switch {
		case next.Before(start):
			return start.UTC()
		case end.IsZero() || next.Before(end):
			return next
		}
		start, within = end, end
	}
}

func (s Schedule) isHourly() bool {
	const allHours = 1<<24 - 1
	return s.wall.Hour&allHours == allHours
}

func (s Schedule) offsetAt(moment time.Time) time.Duration {
	_, seconds := moment.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}

func (s Schedule) endOfPeriod(within time.Time) time.Time {
	_, end := within.In(s.zone).ZoneBounds()
	if !end.IsZero() && !end.After(within) { // Go ends a leap year's last period a day early.
		return end.Add(24 * time.Hour)
	}
	return end
}
