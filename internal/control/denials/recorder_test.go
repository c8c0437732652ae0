package denials

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cellactor/cellactor/actors/denial"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A fakeLog runs the entity's rules on the virtual clock of a test.
type fakeLog struct {
	full, losesAnswers, hangs atomic.Bool

	mu       sync.Mutex
	states   map[events.Key]denial.State
	requests []string
	recorded map[string][]events.CommandDenied
}

func (l *fakeLog) commit(ctx context.Context, command reactor.Message, origin reactor.Origin) error {
	if l.hangs.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.requests, origin.Request) {
		key := command.To()
		decision, err := denial.Rules{}.Decide(l.states[key], command, time.Now())
		if err != nil {
			return err
		}
		l.states[key] = denial.Rules{}.Evolve(l.states[key], decision.Events[0], events.Commit{Time: time.Now()})
		l.requests = append(l.requests, origin.Request)
		l.recorded[origin.By] = append(l.recorded[origin.By], decision.Events[0].(events.CommandDenied))
	}
	if l.losesAnswers.Load() {
		return errors.New("the answer is lost")
	}
	return nil
}

func (l *fakeLog) want(t *testing.T, user events.User, wantCommits int, wantTotal int64) {
	t.Helper()
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	var total int64
	for _, denied := range l.recorded[user.Name] {
		total += 1 + denied.Omitted
	}
	if commits := len(l.recorded[user.Name]); commits != wantCommits || total != wantTotal {
		t.Errorf("%s has %d commits for %d denials, want %d for %d", user.Name, commits, total, wantCommits, wantTotal)
	}
}

func withRecorder(t *testing.T, test func(*testing.T, *Recorder, *fakeLog)) {
	synctest.Test(t, func(t *testing.T) {
		log := &fakeLog{states: map[events.Key]denial.State{}, recorded: map[string][]events.CommandDenied{}}
		test(t, New(log.commit, func() bool { return !log.full.Load() }), log)
	})
}

// flood lets each denial be dealt with before the next.
func flood(r *Recorder, user events.User, count int) {
	for range count {
		r.NoteRequest(user, commands.DeletePod, []byte("name: web"))
		synctest.Wait()
	}
}

func TestAFloodThatStopsIsCountedAndLeavesNothingBehind(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder, log *fakeLog) {
		flood(r, wide, 1000)
		flood(r, confined, 1)
		log.want(t, wide, denial.Burst, denial.Burst)
		log.want(t, confined, 1, 1)
		time.Sleep(time.Hour)
		log.want(t, wide, denial.Burst+1, 1000)
		if len(r.waiting) > 0 {
			t.Errorf("memory still has %v", r.waiting)
		}
	})
}

func TestAStopRecordsTheCount(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder, log *fakeLog) {
		flood(r, wide, 100)
		r.Close()
		log.want(t, wide, denial.Burst+1, 100)
	})
}

func TestDenialsWaitInBoundedMemoryWhileTheDiskIsFull(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder, log *fakeLog) {
		log.full.Store(true)
		flood(r, wide, 1000)
		time.Sleep(time.Minute)
		log.want(t, wide, 0, 0)
		r.mu.Lock()
		held := len(r.waiting[wide.Name])
		r.mu.Unlock()
		if held != maxWaiting {
			t.Errorf("%d denials wait", held)
		}
		log.full.Store(false)
		time.Sleep(time.Minute)
		log.want(t, wide, denial.Burst+1, 1000)
	})
}

func TestALargeBodyDoesNotWait(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder, log *fakeLog) {
		log.full.Store(true)
		for range 2 {
			r.NoteRequest(wide, commands.DeletePod, []byte("name: web #"+strings.Repeat("x", maxKeptBody)))
		}
		log.full.Store(false)
		time.Sleep(time.Minute)
		r.Close()
		if got := log.recorded[wide.Name]; len(got) != 2 || got[0].Name != "web" || got[1].Name != "" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestALostAnswerCountsNothingTwice(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder, log *fakeLog) {
		log.losesAnswers.Store(true)
		flood(r, wide, 3)
		time.Sleep(time.Minute)
		log.losesAnswers.Store(false)
		time.Sleep(time.Minute)
		log.want(t, wide, 3, 3)
	})
}

func TestALogThatHangsHoldsUpNeitherARefusalNorAStop(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder, log *fakeLog) {
		log.hangs.Store(true)
		flood(r, wide, 100)
		r.Close()
		log.want(t, wide, 0, 0)
	})
}
