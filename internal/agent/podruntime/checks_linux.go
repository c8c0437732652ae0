package podruntime

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/runc"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
)

// lastWordsWithin is how long a failed hook's output is awaited, if a child of it keeps that open.
const lastWordsWithin = time.Second

// A tally counts the failures of one check, and spaces their reports, each of which is a commit.
type tally struct {
	failures, reports int
	quietUntil        time.Time
}

// noteFailure reports a failed probe or hook, unless the last report was too recent. A failure that stops
// the container is always reported, since the back-off between restarts limits those.
func (c *container) noteFailure(check events.Check, cause error, stops bool) {
	text := c.forStatus(cause.Error())
	c.update(func() {
		t := c.tallies[check]
		t.failures++
		if now := time.Now(); stops || now.After(t.quietUntil) {
			t.reports++
			t.quietUntil = now.Add(kubelet.BackOff(c.pod.runtime.options.FirstBackOff, t.reports))
			c.pod.notes = c.pod.notes.WithFailure(events.CheckFailed{Container: c.name, Check: check, Count: t.failures, Stops: stops, Output: text})
		}
		c.tallies[check] = t
	})
}

// command runs a probe's or a hook's command. A hook has no timeout. The time that runc takes to start the command does not count.
func (r *run) command(ctx context.Context, command []string, timeout time.Duration) error {
	process, err := r.started.Exec(command, runc.Streams{Output: true})
	if err != nil {
		return probeNotMade{err}
	}
	said := listenTo(process)
	// A hook may start a daemon, which would die of a closed output. The children of probes could pile up without end.
	wait := process.Reap
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
		wait = process.Wait
	}
	defer context.AfterFunc(ctx, process.KillGroup)()
	switch code, err := wait(); {
	case err != nil:
		return probeNotMade{err}
	case code == 0:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%q took too long%s", command[0], said.words())
	default:
		return fmt.Errorf("%q exited with %d%s", command[0], code, said.words())
	}
}

// A transcript keeps the start of what a process prints.
type transcript struct {
	ended chan struct{}

	mu   sync.Mutex
	text []byte
}

// listenTo closes the process's streams when they have ended.
func listenTo(process *runc.Process) *transcript {
	t := &transcript{ended: make(chan struct{})}
	go func() {
		defer close(t.ended)
		defer process.Close()
		var readers sync.WaitGroup
		stdout, stderr := process.Output()
		for _, stream := range []io.Reader{stdout, stderr} {
			readers.Go(func() { _, _ = io.Copy(t, stream) }) // Neither side can fail.
		}
		readers.Wait()
	}()
	return t
}

// Write keeps more than a status shows, so that a secret is recognized across the cut.
func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data[:min(len(data), 2*maxMessageBytes-len(t.text))]...)
	return len(data), nil
}

// words gives the text as the end of a sentence.
func (t *transcript) words() string {
	select {
	case <-t.ended:
	case <-time.After(lastWordsWithin):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if text := strings.TrimSpace(string(t.text)); text != "" {
		return ": " + text
	}
	return ""
}
