package ui

import (
	"math"
	"testing"
	"time"
	"unique"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestZoomingAndPanning(t *testing.T) {
	// One pod ran for 100 seconds, long enough ago for the present to stay out of sight.
	began := time.Now().Add(-time.Hour).Truncate(time.Hour).Add(5 * time.Minute).UnixMilli()
	l := &lane{ID: 1, Kind: events.KindPod, Namespace: "ci", Name: "job"}
	s := standAlone(t)
	s.board.update(func(now *snapshot) {
		*now = snapshot{start: moment{Time: began - 200_000}, changes: []change{
			{moment{1, began}, l, unique.Make(state{Stage: commands.StageRunning}), unique.Make("")},
			{moment{2, began + 100_000}, l, unique.Make(state{Stage: commands.StageDeleted}), unique.Make("")},
		}}
	})
	p := open(t, s)
	p.expect(names, "ci/job")

	// edge moves the slider to one of its ends, and gives the seconds from the pod's start.
	edge := func(value string) float64 {
		return evaluate[float64](p, `{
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
	p.press(kb.Home, "f")
	expect("a fit", -5, 105)
	p.press("+")
	expect("zooming in on the cursor", 50, 105)
	p.press("[")
	expect("a pan", 39, 94)

	box := evaluate[struct{ Left, Width, Top float64 }](p,
		`(({left, width, top}) => ({Left: left, Width: width, Top: top}))(bars.getBoundingClientRect())`)
	p.do(chromedp.DragAndDropXY(box.Left+1, box.Top+12, box.Left+1+box.Width/5, box.Top+12))
	expect("a drag", 28, 83)
	_, err := chromedp.Call(p.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{
		Type: "mouseWheel", X: box.Left, Y: box.Top + 12, DeltaX: 1, DeltaY: -1000, Modifiers: int64(kb.ModifierCtrl),
	})
	must(t, err)
	testbed.Eventually(t, "the wheel has zoomed", func() bool { return edge("max") < 80 })
	expect("the wheel, at the left edge", 28, 28+55*math.Exp(-0.4))

	p.press("0")
	if from := edge("min"); from != -200 {
		t.Errorf("the whole starts at %.1f s", from)
	}
}
