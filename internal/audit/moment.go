package audit

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/archive"
)

// A Moment is a place in a history, by sequence or by time. The zero Moment bounds nothing.
type Moment struct {
	Seq  uint64
	Time time.Time
}

const maxDays = 100_000

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
}

// ParseMoment reads a sequence, an age such as 90m or 3d, a date with or without a time,
// or a time of today. Without a zone it is in now's.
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
	for _, dated := range []string{strings.Replace(text, " ", "T", 1), now.Format(time.DateOnly) + "T" + text} {
		for _, layout := range timeLayouts {
			if at, err := time.ParseInLocation(layout, dated, now.Location()); err == nil {
				return Moment{Time: at}, nil
			}
		}
	}
	return Moment{}, fmt.Errorf("%q is not a sequence (42), an age (90m, 3d), a date (2030-01-31), a time (14:05) or both (2030-01-31T14:05:00Z)", text)
}

func parseAge(text string) (age time.Duration, valid bool) {
	if number, rest, hasDays := strings.Cut(text, "d"); hasDays {
		days, err := strconv.ParseUint(number, 10, 32)
		if age, text = time.Duration(days)*24*time.Hour, "0s"+rest; err != nil || days > maxDays {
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
	case m.Time.Nanosecond()%int(time.Millisecond) == 0: // As audit log prints a commit's.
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
