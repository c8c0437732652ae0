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
	"github.com/cellactor/cellactor/internal/dev/testbed/browser"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/provider"
)

func TestThePageFollowsTheControllerThroughARestart(t *testing.T) {
	r := newRig(t)
	p := open(t, r.serve())
	p.Expect("#empty", "There has been no pod yet.")

	web := r.run(task("shop/web"), commands.StageRunning)
	p.Expect(statuses, "Running")
	p.Expect("header b", "1", "1", "0", "0", "0")
	p.Click(".row")
	p.Expect("#state > :first-child", "Running")
	r.remove(web)
	p.Expect(statuses, "Succeeded, deleted")
	p.Expect("header b", "0", "0", "0", "0", "0")
	p.Until(`story.lastChild.textContent.includes("its name is free")`)

	r.controller.Stop()
	p.Expect("#connection", "Disconnected")
	again := controllertest.Options(t)
	again.Dir = r.controller.Dir
	r.start(again)
	r.run(task("shop/web", "exit", "3"), commands.StageFinished)
	p.Expect(statuses, "Failed: Error", "Succeeded, deleted")
	p.Expect("#connection", "Connected")
	p.Expect("#notices p")
}

func TestTheSliderShowsEachCommitAsTheControllerHadIt(t *testing.T) {
	r := newRig(t)
	r.live()
	p := open(t, r.serve())
	p.Click("#existing")
	p.Click("#rows > :nth-child(3)")
	p.Expect(selected, "shop/web")
	p.Until(`story.children.length > 0`)
	p.Focus("#slider")
	p.Press(kb.Home)
	p.Expect(names)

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
			if phase := pod.Status.Phase; stage != string(phase) && (phase == corev1.PodFailed || phase == corev1.PodSucceeded) {
				counts[string(phase)]++
			}
		}

		p.Press(kb.ArrowRight)
		got := browser.Evaluate[struct {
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
	p.Expect(`#live[aria-pressed="false"]`, "Live")
	p.Press(kb.ArrowRight)
	p.Expect(`#live[aria-pressed="true"]`, "Live")

	// The pointer, at the slider's left end.
	box := browser.Evaluate[struct{ X, Y float64 }](p,
		`({X: slider.getBoundingClientRect().left + 1, Y: slider.getBoundingClientRect().bottom - 8})`)
	p.Do(chromedp.MouseClickXY(box.X, box.Y))
	p.Expect("#state", "Not yet created")
	p.Click("#live")
	p.Expect(statuses, "Succeeded", "Failed: Error", "Running")
}

func TestThePageWorksByKeyboard(t *testing.T) {
	r := newRig(t)
	r.live()
	p := open(t, r.serve())
	p.Expect(names, "ci/build", "ci/lint", "shop/web", "ci/build")

	p.Press(kb.ArrowDown)
	p.Expect("#output div", "second")
	p.Until(`document.getElementById(lanes.getAttribute("aria-activedescendant")).ariaSelected === "true"`)

	// Tab reaches every control once, and each has a name and shows the focus.
	var stops []string
	for p.Focus("#show-pod"); !slices.Contains(stops, "output") && len(stops) < 60; {
		p.Press(kb.Tab)
		stop := browser.Evaluate[string](p, `((e) => {
			const ringed = e === slider || getComputedStyle(e === lanes ? rows.firstChild : e).outlineStyle !== "none";
			const named = e.ariaLabel || e.labels?.length || e.tagName === "BUTTON" && e.textContent;
			return ringed && named ? e.id || e.closest("[id]").id : "unfit: " + e.outerHTML;
		})(document.activeElement)`)
		stops = append(stops, stop)
	}
	want := "show-node show-job show-cronjob show-resourcequota goto copy text labels namespace user outcome existing legend " +
		"chart-count chart-cost chart-time back forward live zoom-out zoom-in zoom-all slider lanes fit close facts story container output"
	if got := strings.Join(slices.Compact(stops), " "); got != want {
		t.Errorf("Tab stops at\n%s, want\n%s", got, want)
	}

	p.Focus(`#story [tabindex="0"]`)
	p.Press(strings.Repeat(kb.ArrowUp, 30))
	p.Expect("#state > :first-child", "Waiting")
	p.Expect("#output div")
	p.Press("l", kb.Escape)
	p.Expect("#title")

	p.Filter("error", kb.Enter)
	p.Expect(names, "ci/lint")
	p.Press(kb.End)
	p.Expect("#title", "ci/lint")
	p.Filter(strings.Repeat(kb.Backspace, len("error")), kb.Tab, kb.Tab, kb.ArrowDown)
	p.Expect(names, "ci/build", "ci/lint", "ci/build")
	p.Press(strings.Repeat(kb.Tab, 4+7), kb.Enter)
	p.Expect(`#legend [aria-pressed="true"]`, "Succeeded 2")
	p.Expect(statuses, "Succeeded", "Succeeded, deleted")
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
	pod := task("ci/odd", "echo", markup+"\n\x1b[2Jred\u202etxt.exe\r\n\ndata: {}")
	pod.Labels = map[string]string{"constructor": "toString"}
	r.run(pod, commands.StageFinished)
	p := open(t, r.serve())
	p.Click(".row")
	p.Expect("#output div", markup, `\x1b[2Jred\u202etxt.exe`, "", "data: {}")
	p.Expect(".label", "constructor=toString")

	failing.Store(true)
	_, err := r.client.CreatePod(t.Context(), task("ci/stuck"), client.WriteOptions{})
	must(t, err)
	p.Expect(names, "ci/stuck", "ci/odd")
	p.Press(kb.Home)
	p.Until(`[message, story].every((e) => e.textContent.includes(%q))`, markup+`\x1b[2J`)
	p.Until(`document.title === "cellactor" && document.images.length === 1 && document.scripts.length === 1`)
}

func TestBothThemesHaveContrast(t *testing.T) {
	r := newRig(t)
	r.run(task("shop/web"), commands.StageRunning)
	p := open(t, r.serve())
	p.Expect(statuses, "Running")
	var backgrounds []string
	for _, scheme := range []string{"light", "dark"} {
		p.Prefer(scheme)
		backgrounds = append(backgrounds, browser.Evaluate[string](p, `getComputedStyle(document.body).backgroundColor`))
		// The ratios are those of WCAG, for text and for graphics.
		poor := browser.Evaluate[[]string](p, `{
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
		p.Until(`{
			const copy = new OffscreenCanvas(1, 1).getContext("2d");
			copy.drawImage(bars, 2 - bars.width, -12);
			String(copy.getImageData(0, 0, 1, 1).data.slice(0, 3)) === String(rgb("blue"));
		}`)
	}
	if backgrounds[0] == backgrounds[1] {
		t.Errorf("both themes are on %s", backgrounds[0])
	}
}
