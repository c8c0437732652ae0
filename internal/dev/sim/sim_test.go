package sim

import (
	"runtime/debug"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // Runs are small and short, so the heap is nearly all garbage.
	m.Run()
}

// seeds gives a tenth with -short, for the race detector: a run has one goroutine, so more seeds show it nothing new.
func seeds(count uint64) uint64 {
	if testing.Short() {
		return count / 10
	}
	return count
}

// make sim runs many more.
func TestSeeds(t *testing.T) {
	if _, failure := RunMany(1, seeds(100)); failure != nil {
		t.Fatalf("%s\nseed %d failed: %s", failure.Transcript(), failure.Seed, failure.Violation)
	}
}

func TestASeedGivesTheSameTraceTwice(t *testing.T) {
	distinct := map[string]bool{}
	for seed := range seeds(40) {
		first, second := Run(seed), Run(seed)
		if first.Transcript() != second.Transcript() || first.Steps != second.Steps {
			t.Fatalf("seed %d took %d steps, then %d", seed, first.Steps, second.Steps)
		}
		distinct[first.Transcript()] = strings.Contains(first.Transcript(), "PodCreated")
	}
	if uint64(len(distinct)) != seeds(40) {
		t.Errorf("%d seeds gave %d different traces", seeds(40), len(distinct))
	}
}

// Another controller carries a launch to its end before the one that ordered it hears of its own commit.
// A scenario cannot time that, so this test writes the other controller's commit itself.
func TestALaunchThatIsFirstSeenClosedIsNotAwaited(t *testing.T) {
	w := newWorld(1, defaultConfig())
	problem := w.guard(func() {
		c := w.startController()
		c.process.send = func(request reactor.Request) {
			write, isAppend := request.Message.(entity.Append)
			if !isAppend || write.Entry.Key.Kind != events.KindLaunch {
				c.send(request)
				return
			}
			c.process.send = c.send
			_, err := c.store(write.Entry)
			w.require(err == nil, "the launch is not recorded: %v", err)
			closing := events.Commit{ID: "other", Time: w.now, Events: events.List{events.LaunchClosed{Reason: "NoCapacity", Message: "none"}}}
			entry, err := w.oracle.launches.latest[write.Entry.Key].Entry(closing)
			if err == nil {
				_, err = c.store(entry)
			}
			w.require(err == nil, "the launch is not closed: %v", err)
			w.after(latency, func() { request.Reply(nil, errTimeout) })
		}
		w.create(podSpec{name: "web", policy: corev1.RestartPolicyAlways, image: "app"})
		w.advance(time.Minute)
		w.require(w.reached[string(conflictWithSelf)] == 1, "the controller did not learn of the launch by loading it")
		w.require(w.serves(w.oracle.pods.latest[events.PodKey(namespace, "web")].State), "the pod still waits for the closed launch")
	})
	if problem != "" {
		t.Fatalf("%s\n%s", w.transcript, problem)
	}
}
