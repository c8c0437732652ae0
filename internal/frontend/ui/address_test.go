package ui

import (
	"net/http"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed/browser"
)

// viewParts show the moment, the zoom, the filters, the chart and the selection.
const viewParts = `#clock, #commit, #since, #axis span, #shown, .row, [aria-pressed="true"], #title`

func TestTheAddressHoldsTheView(t *testing.T) {
	r := newRig(t)
	r.run(labelled(task("ci/lint", "exit", "3"), labels.Set{"a.io/batch": "nightly"}), commands.StageFinished)
	r.run(task("ci/other", "exit", "3"), commands.StageFinished)
	web := r.run(task("shop/web"), commands.StageRunning)
	last, err := r.client.Pod(t.Context(), web)
	must(t, err)
	s := r.serve()
	p := chromium.Open(t, s.URL())

	p.ClickOn(".row", "other")
	p.Expect("#title", "ci/other")
	p.ClickOn(".row", "lint")
	p.Expect("#title", "ci/lint")
	p.Until(`(history.back(), true)`)
	p.Expect("#title", "ci/other")
	p.Until(`(history.forward(), true)`)
	p.Expect("#title", "ci/lint")

	p.Enter("#labels", "a.io/batch in (nightly, weekly)")
	p.Choose("#namespace", "ci")
	p.Choose("#user", "admin")
	p.Choose("#outcome", "Failed")
	p.ClickOn("#legend button", "Failed")
	p.Click("#chart-time")
	p.Enter("#goto", last.ResourceVersion)
	p.ExpectIn("#commit", "commit "+last.ResourceVersion)
	p.Click("#fit")
	p.Expect(names, "ci/lint")
	p.Until(`location.hash.includes("&from=")`)
	want := p.Texts(viewParts)

	p.Do(chromedp.Reload())
	p.Expect(viewParts, want...)
	p.Until(`[labels, namespace, user, outcome].map((e) => e.value).join("|") === "a.io/batch in (nightly, weekly)|ci|admin|Failed"`)

	browser.Call(p, cdpbrowser.SetPermission, cdpbrowser.SetPermissionParams{
		Permission: &cdpbrowser.PermissionDescriptor{Name: "clipboard-read"}, Setting: "granted",
	})
	browser.Call(p, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	p.Click("#copy")
	p.Expect("#copied", "Copied, without your token.")
	link := browser.Evaluate[string](p, `navigator.clipboard.readText()`)
	if status, _, body := send(t, http.MethodGet, link, ""); strings.Contains(link, s.token) || status != http.StatusForbidden ||
		!strings.Contains(body, "paste the link") {
		t.Errorf("the link %s gives %d: %s", link, status, body)
	}

	// A colleague has another port and another token.
	colleague := chromium.Open(t, r.serve().URL())
	colleague.Enter("#goto", link)
	colleague.Expect(viewParts, want...)
	colleague.Until(`(history.back(), true)`)
	colleague.Expect(names, "shop/web", "ci/other", "ci/lint")

	colleague.Enter("#goto", "#show=constructor&select=ci/odd@1&at=soon&from=x&stages=Odd&outcome=Odd&chart=odd")
	colleague.Expect("#problem", "The timeline does not have ci/odd. The moment is neither a commit nor a time.")
	colleague.Expect(names, "shop/web", "ci/other", "ci/lint")
}

func TestTimesHaveDateAndZoneAndTheControllersClock(t *testing.T) {
	// The controller's clock is years from the browser's, and from that of cellactor ui.
	began := time.Date(2001, 2, 3, 20, 0, 0, 0, time.UTC)
	var log script
	l := log.pod("ci/job", began.UnixMilli(), commands.StageWaiting, "")
	log.change(l, began.Add(time.Hour).UnixMilli(), commands.StageRunning, "")
	s := log.serve(t, began.UnixMilli())
	s.board.setClock(began.Add(time.Hour + 10*24*time.Hour))
	p := chromium.Open(t, s.URL(), inZone("Asia/Kolkata"), func(p *browser.Tab) {
		browser.Call(p, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: "Date.now = () => 4e12"})
	})
	// A link waits for the log.
	s.board.update(func(now *snapshot) { now.status.Loading = true })
	p.Do(chromedp.Reload())
	p.ExpectIn("#connection", "Reading the log")
	p.Enter("#goto", "#select=ci/job@1")
	s.board.update(func(now *snapshot) { now.status.Loading = false })
	p.Expect("#title", "ci/job")
	p.Expect("#state", "Running for 10 days")
	p.Expect("#commit", "2001-02-14 UTC+05:30, commit 2")
	p.Expect("#since", "From 2001-02-04 01:30:00 UTC+05:30")
	expectFact(p, "Created", "2001-02-04 01:30:00.000 UTC+05:30")

	for _, c := range []struct{ text, clock, commit, problem string }{
		{"2001-02-04 02:00", "02:00:00.000", "2001-02-04 UTC+05:30, commit 1", ""},
		{"2001-02-03T21:00:05.250Z", "02:30:05.250", "2001-02-04 UTC+05:30, commit 2", ""},
		{"2001-02-04 02:00:07 UTC+05:30", "02:00:07.000", "2001-02-04 UTC+05:30, commit 1", ""},
		{"2001-02-03 21:00:09 UTC", "02:30:09.000", "2001-02-04 UTC+05:30, commit 2", ""},
		{"1", "01:30:00.000", "2001-02-04 UTC+05:30, commit 1", ""},
		{"01:15", "01:15:00.000", "2001-02-14 UTC+05:30, commit 2", ""},
		{"99", "02:30:00.000", "2001-02-04 UTC+05:30, commit 2", "The timeline's last commit is 2."},
		{"2000-01-01", "01:30:00.000", "2001-02-04 UTC+05:30, commit 1", "The timeline starts later, at 2001-02-04 01:30:00 UTC+05:30."},
	} {
		p.Enter("#goto", c.text)
		p.Expect("#problem, #clock, #commit", c.problem, c.clock, c.commit)
	}
	p.Enter("#goto", "3d")
	p.Expect("#commit", "2001-02-11 UTC+05:30, commit 2")
	p.Enter("#goto", "teatime")
	p.ExpectIn("#problem", `"teatime" is not a sequence`)

	// Created leads to its pod, even if the commit's own time is before that of the commit before it.
	late := log.pod("ci/late", began.Add(2*time.Hour+750*time.Millisecond).UnixMilli(), commands.StageRunning, "")
	late.Created -= 3
	log.extend(s)
	p.Press(kb.Tab, "l")
	p.Expect("#count-pod", "2")
	p.Enter("#goto", "#select=ci/late@3&at=1")
	p.Expect("#title, #state", "ci/late", "Not yet created")
	p.Enter("#goto", p.Texts("#facts dd")[0])
	p.Expect("#clock, #state", "03:30:00.750", "Running for 0 ms")

	p.Enter("#goto", "#from=-271821-04-20T00:00:00Z&to=-271821-04-20T00:00:00.001Z")
	p.Until(`location.hash === "#from=2001-02-03T20:00:00.000Z&to=2001-02-03T20:00:00.020Z"`)

	// The page outlasts an exception, such as a browser's refusal of an address.
	p.Until(`{
		addEventListener("error", (event) => event.preventDefault(), {once: true});
		history.pushState = () => {
			delete history.pushState;
			throw new Error("refused");
		};
		true;
	}`)
	p.Click("#show-node")
	p.Until(`!Object.hasOwn(history, "pushState") && location.hash.includes("show=node")`)
	p.Expect(names)
}

func TestTheClockIsReadFromTheController(t *testing.T) {
	r := newRig(t)
	before := time.Now()
	now, _ := r.serve().board.read()
	if read := now.clock.read; read.Before(before) || read.After(time.Now()) {
		t.Errorf("the clock was read as %v", read)
	}
}
