package ui

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/archive"
	"github.com/cellactor/cellactor/internal/audit"
	"github.com/cellactor/cellactor/internal/history"
)

const maxStoryEntries = 500

// A story is the last commits of one lane. It is read when it is asked for, and not kept.
type story struct {
	Entries []entry `json:"entries"`
	// Omitted counts the commits before those.
	Omitted int `json:"omitted"`
}

type entry struct {
	moment
	// By is empty for what the pod or the node decided by itself.
	By        string   `json:"by"`
	Sentences []string `json:"sentences"`
	// Details are left out while they stay the same.
	Details *details `json:"details,omitempty"`
}

func serveStory(w http.ResponseWriter, r *http.Request, from *link, l *lane) {
	told, err := readStory(r.Context(), from.history, l)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(told) // It fails only if the page has gone.
}

func readStory(ctx context.Context, source archive.Source, l *lane) (story, error) {
	options := client.LogOptions{Entity: l.key()}
	if l.Kind == events.KindPod { // A host that joins again keeps some of its past, and a pod none.
		options.After = l.ID - 1
	}
	told, folds := story{Entries: []entry{}}, newFolds()
	for commit, err := range audit.Commits(ctx, source, options) {
		if err != nil {
			return story{}, err
		}
		seen, known := folds.apply(commit)
		if !known || commit.Record.Seq < l.ID {
			continue
		}
		if told.Entries = append(told.Entries, entryOf(commit, seen.details())); len(told.Entries) > maxStoryEntries {
			told.Entries, told.Omitted = told.Entries[1:], told.Omitted+1
		}
		if seen.gone() {
			break
		}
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
		e.Sentences = append(e.Sentences, clip(history.Sentence(event)))
	}
	return e
}
