package ui

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/audit"
)

func TestEachPodOfANameHasItsOwnStoryAndOutput(t *testing.T) {
	r := newRig(t)
	r.remove(r.run(task("ci/build", "echo", "first"), commands.StageFinished))
	second := r.run(task("ci/build", "echo", "second"), commands.StageFinished)
	r.remove(second)
	s := r.serve()
	pods := podsOf(await(t, s, "both show", hasPods("build", "build")))

	for _, pod := range pods {
		entries := fetch[story](t, laneURL(s, pod, "story")).Entries
		deletions := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool {
			return !slices.Contains(e.Sentences, "Deleted; its name is free")
		})
		first := entries[0]
		if first.Seq != pod.ID || first.By != "admin" || first.Details.Containers[0].Image != "app:1" || len(deletions) != 1 {
			t.Errorf("the story is %+v", entries)
		}
	}
	got := lastOf[tail](t, laneURL(s, pods[1], "output?container=main"))
	if len(got.Lines) != 1 || got.Lines[0].Text != "second" || !got.Done {
		t.Errorf("the deleted pod's output is %+v", got)
	}
	if got := lastOf[tail](t, laneURL(s, pods[0], "output?container=main")); len(got.Lines) != 1 || got.Lines[0].Text != "first" {
		t.Errorf("the earlier pod's output is %+v", got)
	}
	if got := lastOf[tail](t, laneURL(s, pods[1], "output?container=*")); !strings.Contains(got.Problem, "has no container") {
		t.Errorf("another container's output is %+v", got)
	}
	for _, id := range []string{"0", "-1", "x", "99999999999999999999"} {
		if status, _, _ := send(t, http.MethodGet, s.URL()+"api/lanes/"+id+"/story", ""); status != http.StatusNotFound {
			t.Errorf("the lane %s gave %d", id, status)
		}
	}
}

// longLife is the history of a pod with so many commits.
type longLife uint64

func (n longLife) Records(context.Context, client.LogOptions) iter.Seq2[events.Record, error] {
	return func(yield func(events.Record, error) bool) {
		commit := events.Commit{Format: events.Format, Kind: events.KindPod, Namespace: "shop",
			Name: "web", Events: events.List{events.PodCreated{Pod: task("shop/web")}}}
		for commit.Prev = 0; commit.Prev < uint64(n); commit.Prev++ {
			data, err := commit.Encode()
			if !yield(events.Record{Key: commit.Key(), Seq: commit.Prev + 1, Data: data}, err) {
				return
			}
			commit.Events = events.List{events.PodWaiting{Reason: "MaxCells", Message: strings.Repeat("é", maxTextBytes)}}
		}
	}
}

func TestAStoryIsBounded(t *testing.T) {
	told, err := readStory(t.Context(), longLife(maxStoryEntries+7), &lane{ID: 1, Kind: events.KindPod})
	must(t, err)
	first, second := told.Entries[0], told.Entries[1]
	if len(told.Entries) != maxStoryEntries || told.Omitted != 7 || first.Details == nil ||
		second.Details != nil || len(first.Sentences[0]) > maxTextBytes+len("…") {
		t.Errorf("got %d entries, without %d", len(told.Entries), told.Omitted)
	}
}

func TestATailJoinsPiecesIntoLines(t *testing.T) {
	var kept tail
	for _, piece := range []client.Output{{Data: []byte("a\n\ngr\xc3")}, {Data: []byte("\xbcn")},
		{Data: []byte("oh\n"), Stderr: true}, {Cut: 9, Lost: "at a limit", Data: []byte("z")}} {
		kept.add(piece)
	}
	got, want := fmt.Sprint(kept.Lines),
		"[{0 a stdout} {0  stdout} {0 grün stdout} {0 oh stderr} {0 9 bytes of output were cut here, at a limit note} {0 z stdout}]"
	if got != want || kept.Clipped {
		t.Errorf("got %s", got)
	}
}

func TestATailIsBounded(t *testing.T) {
	for name, text := range map[string]string{
		"short lines": "a\nb\nc\n", "long lines": strings.Repeat("a", 3*maxTextBytes) + "\n", "an endless line": strings.Repeat("é", 500),
	} {
		var kept tail
		for range maxOutputLines {
			kept.add(client.Output{Data: []byte(text)})
		}
		size := 0
		for _, l := range kept.Lines {
			size += len(l.Text)
		}
		if len(kept.Lines) > maxOutputLines || size > maxOutputBytes || len(kept.Lines[0].Text) > maxTextBytes+len("…") ||
			kept.Clipped != strings.Contains(text, "\n") {
			t.Errorf("of %s it keeps %d, with %d bytes", name, len(kept.Lines), size)
		}
	}
}

func TestAStoryHasWhatACheckLastPrinted(t *testing.T) {
	var told story
	for _, subject := range []string{"first", "last"} {
		failure := events.CheckFailed{Container: "main", Check: events.LivenessProbe, Output: subject}
		told.Entries = append(told.Entries, entryOf(&audit.Commit{Commit: events.Commit{Events: events.List{failure}}}, details{}))
	}
	testbed.Must(t, told.addOutputs(func(subject string) (string, bool, error) { return "printed " + subject, true, nil }))
	if text := fmt.Sprint(told.Entries[0].Sentences, told.Entries[1].Sentences); strings.Contains(text, "first") ||
		!strings.HasSuffix(text, "printed last]") {
		t.Errorf("the story is %s", text)
	}
}
