package ui

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/provider"
)

const (
	names    = ".row .name"
	statuses = ".row .status"
	selected = `.row[aria-selected="true"] .name`
)

func TestThePageFollowsTheControllerThroughARestart(t *testing.T) {
	r := newRig(t)
	p := open(t, r.serve())
	p.expect("#empty", "There has been no pod yet.")

	web := r.run(job("shop/web"), commands.StageRunning)
	p.expect(statuses, "Running")
	p.expect("header b", "1", "1")
	p.click(".row")
	p.expect("#state > :first-child", "Running")
	r.remove(web)
	p.expect(statuses, "Deleted")
	p.expect("header b", "0", "0")
	p.until(`story.lastChild.textContent.includes("its name is free")`)

	r.controller.Stop()
	p.expect("#connection", "Disconnected")
	again := controllertest.Options(t)
	again.Dir = r.controller.Dir
	r.start(again)
	r.run(job("shop/web", "exit", "3"), commands.StageFinished)
	p.expect(statuses, "Failed: Error", "Deleted")
	p.expect("#connection", "Connected")
	p.expect("#notices p")
}

func TestTheSliderShowsEachCommitAsTheControllerHadIt(t *testing.T) {
	r := newRig(t)
	r.live()
	p := open(t, r.serve())
	p.click("#existing")
	p.click("#rows > :nth-child(3)")
	p.expect(selected, "shop/web")
	p.until(`story.children.length > 0`)
	p.do(chromedp.Focus(chromedp.CSS("#slider")))
	p.press(kb.Home)
	p.expect(names)

	world, told := audit.NewWorld(), 0
	for _, commit := range r.commits() {
		_, err := world.Apply(commit.Commit)
		must(t, err)
		if commit.Kind != events.KindPod && commit.Kind != events.KindNode {
			continue
		}
		if commit.Name == "web" {
			told++
		}
		pods, counts := map[string]string{}, map[string]int{}
		for _, object := range world.Objects(events.KindPod, false) {
			pod := object.(*corev1.Pod)
			stage := strings.Replace(string(client.PodStage(pod)), "Finished", string(pod.Status.Phase), 1)
			pods[pod.Namespace+"/"+pod.Name] = stage
			counts[stage]++
		}

		p.press(kb.ArrowRight)
		got := evaluate[struct {
			Commit, Nodes string
			Pods          map[string]string
			Counts        map[string]int
			Told          int
		}](p, `new Promise(requestAnimationFrame).then(() => ({
			Commit: commit.textContent,
			Nodes: document.getElementById("count-node").textContent,
			Pods: Object.fromEntries([...rows.children].map((row) => [row.firstChild.textContent, row.lastChild.textContent.split(":")[0]])),
			Counts: Object.fromEntries([...legend.querySelectorAll("button")].map((chip) => chip.textContent.split(" "))
				.filter(([stage, count]) => stage !== "Deleted" && count > 0).map(([stage, count]) => [stage, Number(count)])),
			Told: story.querySelectorAll("button:not(.later)").length,
		}))`)
		nodes := fmt.Sprint(len(world.Objects(events.KindNode, false)))
		if !strings.HasSuffix(got.Commit, fmt.Sprint(" commit ", commit.Seq)) || !maps.Equal(got.Pods, pods) ||
			!maps.Equal(got.Counts, counts) || got.Nodes != nodes || got.Told != told {
			t.Fatalf("at commit %d the page has %+v; want %v, %s nodes and %d told", commit.Seq, got, pods, nodes, told)
		}
	}
	p.expect(`#live[aria-pressed="false"]`, "Live")
	p.press(kb.ArrowRight)
	p.expect(`#live[aria-pressed="true"]`, "Live")

	// The pointer, at the slider's left end.
	box := evaluate[struct{ X, Y float64 }](p, `({X: slider.getBoundingClientRect().left + 1, Y: slider.getBoundingClientRect().bottom - 8})`)
	p.do(chromedp.MouseClickXY(box.X, box.Y))
	p.expect("#state", "Not yet created")
	p.click("#live")
	p.expect(statuses, "Succeeded", "Failed: Error", "Running")
}

func TestThePageWorksByKeyboard(t *testing.T) {
	r := newRig(t)
	r.live()
	p := open(t, r.serve())
	p.expect(names, "ci/build", "ci/lint", "shop/web", "ci/build")

	p.press(kb.ArrowDown)
	p.expect("#output div", "second")
	p.until(`document.getElementById(lanes.getAttribute("aria-activedescendant")).ariaSelected === "true"`)

	// Tab reaches every control once, and each has a name and shows the focus.
	var stops []string
	for p.do(chromedp.Focus(chromedp.CSS("#show-pod"))); !slices.Contains(stops, "output") && len(stops) < 40; {
		p.press(kb.Tab)
		stop := evaluate[string](p, `((e) => {
			const ringed = e === slider || getComputedStyle(e === lanes ? rows.firstChild : e).outlineStyle !== "none";
			const named = e.ariaLabel || e.labels?.length || e.tagName === "BUTTON" && e.textContent;
			return ringed && named ? e.id || e.closest("[id]").id : "unfit: " + e.outerHTML;
		})(document.activeElement)`)
		stops = append(stops, stop)
	}
	want := "show-node text namespace existing legend back forward live zoom-out zoom-in zoom-all " +
		"slider lanes fit close facts story container output"
	if got := strings.Join(slices.Compact(stops), " "); got != want {
		t.Errorf("Tab stops at\n%s, want\n%s", got, want)
	}

	p.do(chromedp.Focus(chromedp.CSS(`#story [tabindex="0"]`)))
	p.press(strings.Repeat(kb.ArrowUp, 30))
	p.expect("#state > :first-child", "Waiting")
	p.expect("#output div")
	p.press("l", kb.Escape)
	p.expect("#title")

	p.filter("error", kb.Enter)
	p.expect(names, "ci/lint")
	p.press(kb.End)
	p.expect("#title", "ci/lint")
	p.filter(strings.Repeat(kb.Backspace, len("error")), kb.Tab, kb.ArrowDown)
	p.expect(names, "ci/build", "ci/lint", "ci/build")
	p.press(strings.Repeat(kb.Tab, 1+7), kb.Enter)
	p.expect(`#legend [aria-pressed="true"]`, "Succeeded 1")
	p.expect(statuses, "Succeeded")
}

type failingLaunches struct {
	provider.Provider
	failing *atomic.Bool
	err     error
}

func (p failingLaunches) Launch(ctx context.Context, id string, shape events.Shape, count int) ([]events.Machine, error) {
	if p.failing.Load() {
		return nil, p.err
	}
	return p.Provider.Launch(ctx, id, shape, count)
}

func TestUsersTextStaysText(t *testing.T) {
	const markup = `<img src="x" onerror="document.title='run'"><script>document.title='run'</script>`
	var failing atomic.Bool
	options := controllertest.Options(t)
	controllertest.WrapProvider(&options, func(p provider.Provider) provider.Provider {
		return failingLaunches{p, &failing, fault.New(fault.Permanent, "%s", markup+"\x1b[2J")}
	})
	r := &rig{TB: t}
	r.start(options)
	pod := job("ci/odd", "echo", markup+"\n\x1b[2Jred\u202etxt.exe\r\n\ndata: {}")
	pod.Labels = map[string]string{"constructor": "toString"}
	r.run(pod, commands.StageFinished)
	p := open(t, r.serve())
	p.click(".row")
	p.expect("#output div", markup, `\x1b[2Jred\u202etxt.exe`, "", "data: {}")
	p.expect(".label", "constructor=toString")

	failing.Store(true)
	_, err := r.client.CreatePod(t.Context(), job("ci/stuck"), client.WriteOptions{})
	must(t, err)
	p.expect(names, "ci/stuck", "ci/odd")
	p.press(kb.Home)
	p.until(`[message, story].every((e) => e.textContent.includes(%q))`, markup+`\x1b[2J`)
	p.until(`document.title === "cellactor" && document.images.length === 1 && document.scripts.length === 1`)
}

func TestBothThemesHaveContrast(t *testing.T) {
	r := newRig(t)
	r.run(job("shop/web"), commands.StageRunning)
	p := open(t, r.serve())
	p.expect(statuses, "Running")
	var backgrounds []string
	for _, scheme := range []string{"light", "dark"} {
		p.prefer(scheme)
		backgrounds = append(backgrounds, evaluate[string](p, `getComputedStyle(document.body).backgroundColor`))
		// The ratios are those of WCAG, for text and for graphics.
		poor := evaluate[[]string](p, `{
			const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
			globalThis.rgb = (name) => {
				pen.fillStyle = getComputedStyle(document.body).getPropertyValue("--" + name);
				pen.fillRect(0, 0, 1, 1);
				return [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)];
			};
			const light = (name) => rgb(name).map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4)`+
			`.reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
			const below = (least, fronts, backs) => fronts.flatMap((front) => backs
				.filter((back) => Math.max(light(front) / light(back), light(back) / light(front)) < least).map((back) => front + " on " + back));
			[
				...below(4.5, ["text", "soft", "accent", "bad"], ["page", "raised", "chosen", "caution"]),
				...below(4.5, ["on-accent"], ["accent"]),
				...below(3, ["amber", "pink", "sky", "blue", "green", "red", "grey", "ink", "edge"], ["page"]),
			];
		}`)
		if len(poor) > 0 {
			t.Errorf("the %s theme has too little contrast of %q", scheme, poor)
		}
		p.until(`{
			const copy = new OffscreenCanvas(1, 1).getContext("2d");
			copy.drawImage(bars, 2 - bars.width, -12);
			String(copy.getImageData(0, 0, 1, 1).data.slice(0, 3)) === String(rgb("blue"));
		}`)
	}
	if backgrounds[0] == backgrounds[1] {
		t.Errorf("both themes are on %s", backgrounds[0])
	}
}
