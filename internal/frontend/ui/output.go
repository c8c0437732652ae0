package ui

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/system/bell"
)

// The page gets the end of a container's output, to whichever limit comes first.
const (
	maxOutputLines = 1000
	maxOutputBytes = 256 << 10
)

// A tail is the end of a container's output, over all of its runs.
type tail struct {
	Lines []line `json:"lines,omitempty"`
	// Clipped says that there are earlier lines.
	Clipped bool `json:"clipped"`
	// Silent says that the container has been found to have printed nothing so far.
	Silent bool `json:"silent"`
	// Done says that no more output will come. Problem is set if an error is the cause.
	Done    bool   `json:"done"`
	Problem string `json:"problem"`

	bytes int
	// open says that the last line has yet to end.
	open bool
}

type line struct {
	Time   int64  `json:"time"`
	Text   string `json:"text"`
	Stream string `json:"stream"`
}

func (t *tail) add(piece client.Output) {
	next := line{Time: max(piece.Time.UnixMilli(), 0), Stream: "stdout"}
	if piece.Stderr {
		next.Stream = "stderr"
	}
	if gap := piece.Gap(); gap != "" {
		t.push(line{Time: next.Time, Text: gap, Stream: "note"})
	}
	for text := range bytes.Lines(piece.Data) {
		if !t.open || t.Lines[len(t.Lines)-1].Stream != next.Stream {
			t.push(next)
		}
		text, ended := bytes.CutSuffix(text, []byte("\n"))
		t.open = !ended
		if last := &t.Lines[len(t.Lines)-1]; len(last.Text) <= maxTextBytes {
			t.bytes -= len(last.Text)
			last.Text = clip(last.Text + string(text))
			t.bytes += len(last.Text)
		}
	}
	for len(t.Lines) > maxOutputLines || t.bytes > maxOutputBytes {
		t.bytes -= len(t.Lines[0].Text)
		t.Lines = t.Lines[1:]
		t.Clipped = true
	}
}

func (t *tail) push(l line) {
	t.Lines = append(t.Lines, l)
	t.bytes += len(l.Text)
	t.open = false
}

// serveOutput sends the whole tail each time, so that no container can print faster than the page reads.
func serveOutput(w http.ResponseWriter, r *http.Request, from *link, l *lane) {
	if l.Kind != events.KindPod {
		http.Error(w, "only a pod has output", http.StatusNotFound)
		return
	}
	var (
		mu      sync.Mutex
		kept    tail
		changed bell.Bell
	)
	edit := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		change()
		changed.Ring()
	}
	pod := commands.Get{Namespace: l.Namespace, Name: l.Name, UID: l.UID}
	// One line more than is kept shows whether there are earlier ones.
	options := client.OutputOptions{
		Container: r.URL.Query().Get("container"), Follow: true, AllRuns: true, Tail: new(int64(maxOutputLines + 1)),
	}
	go func() {
		var problem string
		options.Deleted = forgotten(r.Context(), from, pod)
		if isSilent(r.Context(), from, pod, options) {
			edit(func() { kept.Silent = true })
		}
		for piece, err := range from.client.Output(r.Context(), pod, options) {
			if err != nil {
				problem = fmt.Sprintf("The output of %q cannot be read: %v.", options.Container, err)
				break
			}
			edit(func() { kept.add(piece) })
		}
		if r.Context().Err() == nil && from.life.Err() == nil { // After an outage the page asks again.
			edit(func() { kept.Done, kept.Problem = true, problem })
		}
	}()
	stream(w, r, func() (tail, <-chan struct{}) {
		mu.Lock()
		defer mu.Unlock()
		now := kept
		now.Lines = slices.Clone(kept.Lines)
		if now.Done {
			return now, nil
		}
		return now, changed.Rung()
	})
}

// isSilent asks once, since a reader that follows cannot tell a silent container from a silent controller.
func isSilent(ctx context.Context, from *link, pod commands.Get, options client.OutputOptions) bool {
	options.Follow, options.Tail = false, new(int64(1))
	for range from.client.Output(ctx, pod, options) {
		return false
	}
	return true
}

// forgotten gives a deleted pod that only the history still has, and else nil.
func forgotten(ctx context.Context, from *link, pod commands.Get) *corev1.Pod {
	if _, err := from.client.Pod(ctx, pod); commands.CodeOf(err) != commands.NotFound {
		return nil
	}
	story, _, err := audit.ReadStory(ctx, from.history, events.PodKey(pod.Namespace, pod.Name), pod.UID, time.Now())
	if err != nil || story == nil {
		return nil
	}
	return story.Object()
}
