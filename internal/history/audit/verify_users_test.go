package audit_test

import (
	"testing"

	"github.com/cellactor/cellactor/events"
)

func TestASessionThatIsNotClosedOnceIsNamed(t *testing.T) {
	history := jobs(t, 1, 1)
	const running, unbound = 14, 19
	with := func(more ...events.Event) func(*events.Commit) {
		return func(commit *events.Commit) { commit.Events = append(commit.Events, more...) }
	}
	opened := events.SessionOpened{ID: "x"}
	closed := events.SessionClosed{ID: "x", SessionEnd: events.SessionEnd{Reason: events.SessionClientLeft}}
	verified(t, forged(t, history, running, with(opened, closed)))
	// An earlier release gave no ID, and recorded no end.
	verified(t, forged(t, history, running, with(events.SessionOpened{}, events.SessionOpened{})))

	wantFault(t, forged(t, history, running, with(opened)), unbound, "has not been closed")
	wantFault(t, forged(t, history, running, with(opened, opened)), running, "open already")
	wantFault(t, forged(t, history, running, with(opened, closed, closed)), running, "no such session")
	wantFault(t, forged(t, history, running, with(opened, events.SessionClosed{ID: "x"})), running, "an exit code or a reason")
}

func TestADenialInTheWrongPlaceIsNamed(t *testing.T) {
	denial := func(by string, event events.Event) func(*events.Commit) {
		return func(commit *events.Commit) {
			key := events.DenialKey("ann-b", commit.Time)
			commit.Kind, commit.Namespace, commit.Name = key.Kind, "", key.Name
			commit.By, commit.Events = by, events.List{event}
		}
	}
	for says, edit := range map[string]func(*events.Commit){
		"another user's":       denial("ann", events.CommandDenied{}),
		"negative":             denial("ann-b", events.CommandDenied{Omitted: -1}),
		"not one of this kind": denial("ann-b", events.BackupBegun{}),
	} {
		history := forged(t, jobs(t, 1, 1)[:1], 1, edit)
		commit, _ := events.Decode(1, history[0].Data)
		history[0].Key = commit.Key()
		wantFault(t, history, 1, says)
	}
}
