package audit

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
)

// A Moment is a place in a history, by sequence or by time. The zero Moment bounds nothing.
type Moment struct {
	Seq  uint64
	Time time.Time
	// end is set if Time is only the start of what was written: a day, a minute or a second.
	end time.Time
}

const maxDays = 100_000

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
}

// namedZone is how the web page ends a time.
var namedZone = regexp.MustCompile(`^(.*\d) UTC([+-]\d\d:\d\d)?$`)

// ParseMoment reads a sequence, an age such as 90m or 3d, a date with or without a time,
// or a time of today. Without a zone, such as Z, +05:30, UTC or UTC+05:30, it is in now's.
func ParseMoment(text string, now time.Time) (Moment, error) {
	text = strings.TrimSpace(text)
	if seq, err := strconv.ParseUint(text, 10, 64); err == nil {
		if seq == 0 {
			return Moment{Time: time.Unix(0, 0)}, nil // Before the first commit.
		}
		return Moment{Seq: seq}, nil
	}
	if age, isAge := parseAge(text); isAge {
		return Moment{Time: now.Add(-age)}, nil
	}
	local, zone := cutZone(text, now.Location())
	for _, dated := range []string{strings.Replace(local, " ", "T", 1), now.In(zone).Format(time.DateOnly) + "T" + local} {
		for _, layout := range timeLayouts {
			if local != text && strings.HasSuffix(layout, "Z07:00") {
				continue // Two zones could disagree.
			}
			if at, err := time.ParseInLocation(layout, dated, zone); err == nil {
				return Moment{Time: at, end: endOf(at, layout, text)}, nil
			}
		}
	}
	return Moment{}, fmt.Errorf(
		"%q is not a sequence (42), an age (90m, 3d), a date (2030-01-31), a time (14:05) or both (2030-01-31T14:05:00Z)", text)
}

// cutZone takes a named zone off the end of a text, if it has a valid one.
func cutZone(text string, otherwise *time.Location) (rest string, zone *time.Location) {
	found := namedZone.FindStringSubmatch(text)
	if found == nil {
		return text, otherwise
	}
	at, err := time.Parse("Z07:00", cmp.Or(found[2], "Z"))
	if err != nil {
		return text, otherwise
	}
	_, offset := at.Zone()
	return found[1], time.FixedZone("", offset)
}

func endOf(at time.Time, layout, text string) time.Time {
	switch {
	case layout == time.DateOnly:
		return time.Date(at.Year(), at.Month(), at.Day()+1, 0, 0, 0, 0, at.Location()) // A day may have 23 or 25 hours.
	case !strings.Contains(layout, ":05"):
		return at.Add(time.Minute)
	case strings.ContainsAny(text, ".,"):
		return time.Time{}
	}
	return at.Add(time.Second)
}

// Last gives the last instant of the day, the minute or the second that was written, for a bound that includes it.
func (m Moment) Last() Moment {
	if m.end.IsZero() {
		return m
	}
	return Moment{Time: m.end.Add(-time.Nanosecond)}
}

// End gives the end of the day or the minute that was written, for a span of time that includes it.
// A time with seconds is exact, so that the spans of two bills can meet there.
func (m Moment) End() Moment {
	if m.end.IsZero() || m.end.Sub(m.Time) == time.Second {
		return m
	}
	return Moment{Time: m.end}
}

func parseAge(text string) (age time.Duration, valid bool) {
	if number, rest, hasDays := strings.Cut(text, "d"); hasDays {
		days, err := strconv.ParseUint(number, 10, 32)
		age, text = time.Duration(days)*24*time.Hour, "0s"+rest
		if err != nil || days > maxDays {
			return 0, false
		}
	}
	rest, err := time.ParseDuration(text)
	return age + rest, err == nil && rest >= 0
}

// IsZero reports whether the moment bounds nothing.
func (m Moment) IsZero() bool { return m.Seq == 0 && m.Time.IsZero() }

// Precedes reports whether a commit comes after the moment.
func (m Moment) Precedes(commit events.Commit) bool {
	switch {
	case m.Seq > 0:
		return commit.Seq > m.Seq
	case m.Time.IsZero():
		return false
	case m.Time.Nanosecond()%int(time.Millisecond) == 0: // audit log prints times to the millisecond.
		return commit.Time.Truncate(time.Millisecond).After(m.Time)
	}
	return commit.Time.After(m.Time)
}

// Follows reports whether a commit comes before the moment.
func (m Moment) Follows(commit events.Commit) bool {
	return commit.Seq < m.Seq || commit.Time.Before(m.Time)
}

// TimeOf gives the time of the commit at a sequence, or of the next that the source has.
func TimeOf(ctx context.Context, source archive.Source, seq uint64) (time.Time, error) {
	for record, err := range source.Records(ctx, client.LogOptions{After: seq - 1}) {
		if err != nil {
			return time.Time{}, err
		}
		commit, err := events.Decode(record.Seq, record.Data)
		return commit.Time, err
	}
	return time.Time{}, fmt.Errorf("the history ends before commit %d", seq)
}
