package ui

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed/browser"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// expectInSight waits until all of an element is in the window, with nothing over it.
func expectInSight(p *browser.Tab, selector string) {
	p.Helper()
	p.Until(`((e) => {
		const box = e?.getBoundingClientRect();
		const corners = box ? [[box.left + 1, box.top + 3], [box.right - 1, box.bottom - 3]] : [];
		return box?.width > 0 && e.scrollWidth <= e.clientWidth && corners.every((at) => e.contains(document.elementFromPoint(...at)));
	})(document.querySelector(%q))`, selector)
}

func TestThePanelAndTheList(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("department-", 5) + "ci"
	lint := task(long+"/lint-4812", "exit", "3")
	lint.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: podspec.VirtualNode, Name: "burst", UID: "burst"}}
	r.as("ann").run(lint, commands.StageFinished)
	web := r.run(labelled(task("shop/web"), labels.Set{"app": "web"}), commands.StageRunning)
	s := r.serve()

	t.Run("a long namespace leaves the name", func(t *testing.T) {
		p := chromium.Open(t, s.URL()+"#text=lint")
		p.Expect(names, long+"/lint-4812")
		expectInSight(p, ".row .own")
		p.Resize(420, 800)
		expectInSight(p, ".row .own")
	})
	t.Run("a pod leads to its terminated node and back", func(t *testing.T) {
		p := chromium.Open(t, s.URL()+"#text=lint&outcome=Failed&existing=1")
		p.Click(".row")
		expectFact(p, "Made by", "Kubernetes, through the node burst")
		p.ClickOn("#facts button", "fake-")
		p.Expect(`.row[aria-selected="true"] .status`, "Terminated")
		p.ClickOn("#facts button", "lint-4812")
		p.Expect(selected, long+"/lint-4812")
	})
	t.Run("a narrow window shows the panel and the user", func(t *testing.T) {
		p := chromium.Open(t, s.URL())
		p.Resize(420, 700)
		p.ClickOn(".row", "lint")
		p.Until(`story.children.length > 0`)
		expectFact(p, "By", "ann")
		for _, selector := range []string{"#title", "#state", `#facts [data-key="ann"]`} {
			expectInSight(p, selector)
		}
		p.Until(`document.documentElement.scrollWidth <= innerWidth && scrollY === 0`)

		// The panel covers the clock.
		p.Expect("#then")
		p.Press(kb.ArrowLeft)
		p.Until(`document.getElementById("then-clock").textContent.includes(" " + clock.textContent + " UTC")`)
		p.Until(`(panel.scrollTop = panel.scrollHeight) > 0`)
		expectInSight(p, "#then-clock")
		p.Click("#then-live")
		p.Expect(`#live[aria-pressed="true"], #then`, "Live")
		p.Until(`document.activeElement === panel`)
	})
	t.Run("the slash works from everywhere but a field", func(t *testing.T) {
		p := chromium.Open(t, s.URL())
		p.ClickOn(".row", "web")
		for _, selector := range []string{"#show-node", "#copy", "#user", "#existing", "#slider", "#close", ".label", "#container", "#output"} {
			p.Focus(selector)
			p.Filter()
			p.Until(`document.activeElement === text && text.value === ""`)
		}
		p.Until(`(text.blur(), true)`)
		p.Filter("shop")
		p.Filter("web")
		p.Until(`text.value === "shop/web"`)
	})
	t.Run("the focus stays when the pod changes", func(t *testing.T) {
		p := chromium.Open(t, s.URL())
		p.ClickOn(".row", "web")
		p.Focus(".label")
		r.remove(web)
		p.ExpectIn("#state", "deleted")
		p.Until(`document.activeElement.textContent === "app=web"`)

		// Another pod has no such label, and no pod has no panel.
		p.Until(`(rows.lastChild.click(), true)`)
		p.ExpectIn("#title", "lint")
		p.Until(`document.activeElement === panel`)
		p.Until(`(location.hash = "", true)`)
		p.Until(`document.activeElement === lanes`)
		p.Press(kb.Home)
		p.Expect(selected, "shop/web")
	})
}

func TestOutputIsNotCalledEmptyWhileTheControllerIsAway(t *testing.T) {
	options := controllertest.Options(t)
	controllertest.KeepCells(&options)
	r := &rig{TB: t}
	r.start(options)
	r.run(task("ci/loud", "echo", "hello"), commands.StageFinished)
	r.run(task("ci/quiet"), commands.StageRunning)
	p := open(t, r.serve())
	p.ClickOn(".row", "quiet")
	p.Expect("#output-note", "Nothing so far.")
	p.Until(`(globalThis.sockets = 0, globalThis.WebSocket = class extends WebSocket { counted = sockets++ }, true)`)

	r.controller.Stop()
	p.Expect("#output-note", "The output cannot be read while the controller is away.")
	p.Until(`sockets >= 2`) // It has been refused, and keeps trying.
	p.ClickOn(".row", "loud")
	p.Expect("#title, #output-note", "ci/loud", "The output cannot be read while the controller is away.")
	r.start(options)
	p.Expect("#output div", "hello")
}

func TestManyWindowsOfOneBrowserAllWork(t *testing.T) {
	r := newRig(t)
	web := r.run(task("shop/web"), commands.StageRunning)
	s := r.serve()
	// Each holds two streams, and a browser has six plain connections.
	var windows []*browser.Tab
	for range 7 {
		p := chromium.Open(t, s.URL(), func(p *browser.Tab) { p.Resize(420, 640) }) // A small window is quick to draw.
		p.Click(".row")
		p.ExpectIn("#story, #output-note", "Created", "Nothing so far.")
		windows = append(windows, p)
	}
	r.remove(web)
	for _, p := range windows {
		p.Until(`!document.hidden`)
		p.ExpectIn("#story", "its name is free")
	}
}
