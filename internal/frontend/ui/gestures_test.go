package ui

import (
	"math"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/dev/testbed/browser"
)

func TestZoomingAndPanning(t *testing.T) {
	// One pod ran for 100 seconds, long enough ago for the present to stay out of sight.
	began := time.Now().Add(-time.Hour).Truncate(time.Hour).Add(5 * time.Minute).UnixMilli()
	var log script
	l := log.pod("ci/job", began, commands.StageRunning, "")
	log.change(l, began+100_000, commands.StageDeleted, "")
	p := open(t, log.serve(t, began-200_000))
	p.Expect(names, "ci/job")

	// edge moves the slider to one of its ends, and gives the seconds from the pod's start.
	edge := func(value string) float64 {
		return browser.Evaluate[float64](p, `{
			slider.value = slider.%s;
			slider.dispatchEvent(new Event("input"));
			new Promise(requestAnimationFrame).then(() => {
				const [, minutes, seconds] = clock.textContent.split(":").map(Number);
				return ((minutes - new Date(%d).getMinutes() + 90) %% 60 - 30) * 60 + seconds;
			});
		}`, value, began)
	}
	expect := func(after string, from, to float64) {
		t.Helper()
		if gotFrom, gotTo := edge("min"), edge("max"); math.Abs(gotFrom-from) > 1 || math.Abs(gotTo-to) > 1 {
			t.Fatalf("after %s the range is from %.1f to %.1f s, want %.1f to %.1f", after, gotFrom, gotTo, from, to)
		}
	}
	p.Press(kb.Home, "f")
	expect("a fit", -5, 105)
	p.Press("+")
	expect("zooming in on the cursor", 50, 105)
	p.Press("[")
	expect("a pan", 39, 94)

	box := browser.Evaluate[struct{ Left, Width, Top float64 }](p,
		`(({left, width, top}) => ({Left: left, Width: width, Top: top}))(bars.getBoundingClientRect())`)
	p.Do(chromedp.DragAndDropXY(box.Left+1, box.Top+12, box.Left+1+box.Width/5, box.Top+12))
	expect("a drag", 28, 83)
	browser.Call(p, input.DispatchMouseEvent, input.DispatchMouseEventParams{
		Type: "mouseWheel", X: box.Left, Y: box.Top + 12, DeltaX: 1, DeltaY: -1000, Modifiers: int64(kb.ModifierCtrl),
	})
	testbed.Eventually(t, "the wheel has zoomed", func() bool { return edge("max") < 80 })
	expect("the wheel, at the left edge", 28, 28+55*math.Exp(-0.4))

	p.Press("0")
	if from := edge("min"); from != -200 {
		t.Errorf("the whole starts at %.1f s", from)
	}
}
