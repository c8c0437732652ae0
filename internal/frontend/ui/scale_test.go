package ui

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed/browser"
)

const manyPods = 10_000

// The lanes are copies of one real pod's, since running them all takes a minute.
func TestManyPodsTakeFewElements(t *testing.T) {
	r := newRig(t)
	r.run(task("ci/job", "exit", "0"), commands.StageFinished)
	one := await(t, r.serve(), "the pod has finished", func(now snapshot) bool {
		return slices.ContainsFunc(now.changes, func(c change) bool { return c.state.Value().Stage == commands.StageFinished })
	})
	many := snapshot{start: one.start}
	for i := range manyPods {
		l := &lane{ID: uint64(len(many.changes) + 1), Kind: events.KindPod, Namespace: "ci", Name: fmt.Sprint("job-", i)}
		for _, c := range one.changes {
			if c.lane.Kind == events.KindPod {
				c.lane, c.Seq, c.Time = l, uint64(len(many.changes)+1), one.start.Time
				many.changes = append(many.changes, c)
			}
		}
	}
	s := standAlone(t)
	s.board.update(func(now *snapshot) { *now = many })

	p := open(t, s)
	p.Expect("#count-pod", "10,000")
	for key, name := range map[string]string{kb.Home: "ci/job-9999", kb.End: "ci/job-0"} {
		p.Press(key)
		p.Expect(selected, name)
		if elements := browser.Evaluate[int](p, `document.querySelectorAll("*").length`); elements > 500 {
			t.Errorf("the page has %d elements", elements)
		}
	}
	p.Filter("job-1234")
	p.Expect(names, "ci/job-1234")
}

// BenchmarkPage runs 10,000 pods to their end on fake cells, and then measures the page.
func BenchmarkPage(b *testing.B) {
	options := controllertest.Options(b)
	options.Config.Limits.MaxCells = 1000
	r := &rig{TB: b}
	r.start(options)
	var creations errgroup.Group
	creations.SetLimit(64)
	pods := make([]commands.Get, manyPods)
	for i := range pods {
		pods[i] = commands.Get{Namespace: "ci", Name: fmt.Sprint("job-", i)}
		creations.Go(func() error {
			_, err := r.client.CreatePod(b.Context(), task("ci/"+pods[i].Name, "exit", "0"), client.WriteOptions{})
			return err
		})
	}
	must(b, creations.Wait())
	for _, pod := range pods {
		r.reach(pod, commands.StageFinished)
	}

	b.Run("start", func(b *testing.B) {
		before := heapBytes()
		var now snapshot
		for b.Loop() {
			reader := &rig{TB: b}
			reader.dir.Store(r.dir.Load())
			now, _ = reader.serve().board.read()
		}
		b.ReportMetric(float64(len(now.changes)), "commits")
		b.ReportMetric((heapBytes()-before)/float64(b.N)/(1<<20), "MiB-kept")
	})
	s := r.serve()
	b.Run("load", func(b *testing.B) {
		p := open(b, s)
		for b.Loop() {
			p.Do(chromedp.Navigate(s.URL()))
			p.Expect("#count-pod", "10,000")
		}
	})
	b.Run("slide", func(b *testing.B) {
		p := open(b, s)
		p.Expect("#count-pod", "10,000")
		var steps []time.Duration
		for b.Loop() {
			for range 100 {
				steps = append(steps, browser.Evaluate[time.Duration](p, moveSlider))
			}
		}
		slices.Sort(steps)
		b.ReportMetric(steps[len(steps)/2].Seconds()*1000, "median-frame-ms")
		b.ReportMetric(steps[len(steps)*95/100].Seconds()*1000, "p95-frame-ms")
	})
}

// moveSlider gives the time that the page takes for the frame after a move to a random place.
const moveSlider = `new Promise((done) => {
	requestAnimationFrame(() => {
		const start = performance.now();
		setTimeout(() => done(Math.round((performance.now() - start) * 1e6)));
	});
	slider.value = Math.random() * slider.max;
	slider.dispatchEvent(new Event("input"));
})`

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The first only moves the pools' contents aside.
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
