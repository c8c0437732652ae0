package ui

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/describe"
)

const maxStoryEntries = 500

// A story is the last commits of one lane. It is read when it is asked for, and not kept.
type story struct {
	Entries []entry `json:"entries"`
	// Omitted counts the commits before Entries.
	Omitted int `json:"omitted"`
}

type entry struct {
	moment
	// By is empty for what the object decided by itself.
	By        string   `json:"by"`
	Sentences []string `json:"sentences"`
	// Details are left out while they stay the same.
	Details *details `json:"details,omitempty"`

	failures []events.CheckFailed
}

func serveStory(w http.ResponseWriter, r *http.Request, from *link, l *lane) {
	told, err := readStory(r.Context(), from.history, l)
	if err == nil {
		err = told.addOutputs(func(subject string) (string, bool, error) { return from.client.SavedText(r.Context(), subject) })
	}
	answer(w, told, err)
}

func readStory(ctx context.Context, source archive.Source, l *lane) (story, error) {
	told := story{Entries: []entry{}}
	err := replay(ctx, source, l, everyCommit, func(commit *audit.Commit, seen sight) {
		told.Entries = append(told.Entries, entryOf(commit, seen.details()))
		if len(told.Entries) > maxStoryEntries {
			told.Entries = told.Entries[1:]
			told.Omitted++
		}
	})
	if err != nil {
		return story{}, err
	}
	for i := len(told.Entries) - 1; i > 0; i-- {
		if reflect.DeepEqual(told.Entries[i].Details, told.Entries[i-1].Details) {
			told.Entries[i].Details = nil
		}
	}
	return told, nil
}

func entryOf(commit *audit.Commit, after details) entry {
	e := entry{moment: moment{commit.Record.Seq, max(commit.Time.UnixMilli(), 0)}, By: commit.By, Sentences: []string{}, Details: &after}
	if e.By == commit.Key().String() {
		e.By = ""
	}
	if flaw := commit.Flaw(); flaw != nil {
		e.Sentences = append(e.Sentences, clip(flaw.Error()))
	}
	for _, event := range commit.Events {
		e.Sentences = append(e.Sentences, clip(describe.Sentence(event)))
		if failure, is := event.(events.CheckFailed); is {
			e.failures = append(e.failures, failure)
		}
	}
	return e
}

// addOutputs adds what each probe and hook printed at its last failure, if that is still kept.
func (s story) addOutputs(read func(subject string) (text string, found bool, err error)) error {
	var later []events.CheckFailed
	for i, e := range slices.Backward(s.Entries) {
		for _, failure := range e.failures {
			if slices.ContainsFunc(later, failure.SameCheck) {
				continue
			}
			later = append(later, failure)
			text, found, err := read(failure.Output)
			if err != nil {
				return err
			}
			if found {
				s.Entries[i].Sentences = append(s.Entries[i].Sentences, clip(fmt.Sprintf("The %s: %s", failure.Check, text)))
			}
		}
	}
	return nil
}
