package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cellactor/cellactor/events"
)

// A Filter picks events. Its zero value picks all.
type Filter struct {
	UID string
	// Senders each match a commit's by, whole or up to a slash: agent matches agent/cell-1.
	Senders []string
	// Types are as ParseTypes gives them.
	Types        []string
	Since, Until Moment
}

// IsZero reports whether the filter picks all.
func (f Filter) IsZero() bool {
	return f.UID == "" && len(f.Senders)+len(f.Types) == 0 && f.Since.IsZero() && f.Until.IsZero()
}

// Pick gives those of a commit's events that pass.
func (f Filter) Pick(commit events.Commit) []events.Event {
	sent := len(f.Senders) == 0 || slices.ContainsFunc(f.Senders, func(sender string) bool {
		return strings.HasPrefix(commit.By+"/", sender+"/")
	})
	if !sent || f.UID != "" && f.UID != commit.UID || f.Since.Follows(commit) || f.Until.Precedes(commit) {
		return nil
	}
	if len(f.Types) == 0 {
		return commit.Events
	}
	return slices.DeleteFunc(slices.Clone(commit.Events), func(e events.Event) bool { return !slices.Contains(f.Types, events.TypeOf(e)) })
}

// ParseTypes gives the names of types of event as the log spells them.
func ParseTypes(names []string) ([]string, error) {
	var known []string
	for _, event := range events.All() {
		known = append(known, events.TypeOf(event))
	}
	types := make([]string, len(names))
	for i, name := range names {
		at := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, strings.TrimSpace(name)) })
		if at < 0 {
			slices.Sort(known)
			return nil, fmt.Errorf("%q is not a type of event; they are %s", name, strings.Join(known, ", "))
		}
		types[i] = known[at]
	}
	return types, nil
}
