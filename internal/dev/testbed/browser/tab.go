package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// A Tab is the page in one window. Its methods fail the test that opened it.
type Tab struct {
	testing.TB
	ctx context.Context
}

// Do runs actions.
func (p *Tab) Do(actions ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	testbed.Must(p, chromedp.Do(p.ctx, actions...))
}

// Call sends a command of the DevTools protocol.
func Call[P, R any](p *Tab, command cdp.Command[P, R], params P) {
	p.Helper()
	_, err := chromedp.Call(p.ctx, command, params)
	testbed.Must(p, err)
}

// Press types keys.
func (p *Tab) Press(keys ...string) {
	p.Helper()
	p.Do(chromedp.KeyEvent(strings.Join(keys, "")))
}

// Filter presses / and types. With Press, the slash would be typed even though the page has taken the key.
func (p *Tab) Filter(keys ...string) {
	p.Helper()
	Call(p, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	p.Press(keys...)
}

// Focus waits until an element has taken the focus. It finds and focuses in one step, as the page may replace the element.
func (p *Tab) Focus(selector string) {
	p.Helper()
	p.Until(`((e) => (e?.focus(), document.activeElement === e))(document.querySelector(%q))`, selector)
}

// Enter replaces a field's text at once, as pasting does, and presses Enter.
func (p *Tab) Enter(selector, text string) {
	p.Helper()
	p.Focus(selector)
	p.Until(`(document.activeElement.select(), true)`)
	if text == "" {
		p.Press(kb.Backspace)
	}
	Call(p, input.InsertText, input.InsertTextParams{Text: text})
	p.Press(kb.Enter)
}

// Choose picks from a menu, once that has the value.
func (p *Tab) Choose(selector, value string) {
	p.Helper()
	p.Until(`((e) => [...e.options].some((option) => option.value === %[2]q) && (e.value = %[2]q, e.dispatchEvent(new Event("change"))))
		(document.querySelector(%[1]q))`, selector, value)
}

// Click presses the first element that matches.
func (p *Tab) Click(selector string) {
	p.Helper()
	p.ClickOn(selector, "")
}

// ClickOn presses the first element that matches and has a text in it. The page moves and replaces its elements as it
// goes on, so a press that would land on another is stopped, and tried again.
func (p *Tab) ClickOn(selector, text string) {
	p.Helper()
	testbed.Eventually(p, fmt.Sprintf("%s with %q is pressed", selector, text), func() bool {
		at := Evaluate[*struct{ X, Y float64 }](p, aim, selector, text)
		if at == nil {
			return false
		}
		p.Do(chromedp.MouseClickXY(at.X, at.Y))
		return Evaluate[bool](p, `(press.abort(), press.hit)`)
	})
}

const aim = `new Promise(requestAnimationFrame).then(() => {
	const wanted = () => [...document.querySelectorAll(%q)].find((e) => e.checkVisibility() && e.textContent.includes(%q));
	if (!wanted()) return null;
	globalThis.press = Object.assign(new AbortController(), {hit: false});
	addEventListener("click", (event) => {
		press.hit = Boolean(wanted()?.contains(event.target));
		if (press.hit) return press.abort();
		event.preventDefault();
		event.stopPropagation();
	}, {capture: true, signal: press.signal});
	wanted().scrollIntoView({block: "nearest", inline: "nearest"});
	const {x, y, width, height} = wanted().getClientRects()[0];
	return {X: x + width / 2, Y: y + height / 2};
})`

// Download presses a link, and gives the name and the content of the file that the browser has saved.
func (p *Tab) Download(selector, text string) (name string, content []byte) {
	p.Helper()
	dir := p.TempDir()
	ctx, cancel := context.WithTimeout(p.ctx, testbed.Timeout)
	defer cancel()
	progress := chromedp.BrowserEvents(ctx, browser.DownloadProgress)
	_, err := chromedp.CallBrowser(ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: "allow", DownloadPath: dir, EventsEnabled: new(true),
	})
	testbed.Must(p, err)
	p.ClickOn(selector, text)
	for step, err := range progress {
		testbed.Must(p, err)
		if step.State != "inProgress" {
			break
		}
	}
	files, err := os.ReadDir(dir)
	if len(files) != 1 {
		p.Fatalf("pressing %q has saved %v (%v)", text, files, err)
	}
	content, err = os.ReadFile(filepath.Join(dir, files[0].Name()))
	testbed.Must(p, err)
	return files[0].Name(), content
}

// Resize sets the size of the window's inside.
func (p *Tab) Resize(width, height int64) {
	p.Helper()
	p.Do(chromedp.EmulateViewport(width, height))
}

// Prefer chooses the colour scheme light or dark.
func (p *Tab) Prefer(scheme string) {
	p.Helper()
	Call(p, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
}

// Screenshot saves the window as a PNG.
func (p *Tab) Screenshot(path string) {
	p.Helper()
	p.Texts("body")
	picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
	testbed.Must(p, err)
	testbed.Must(p, os.WriteFile(path, picture, 0o644))
}

// Evaluate formats a script, and gives its value.
func Evaluate[T any](p *Tab, script string, args ...any) T {
	p.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](fmt.Sprintf(script, args...), chromedp.EvalAwaitPromise))
	testbed.Must(p, err)
	return value
}

// Texts gives that of each element that matches and is shown, once the next frame is drawn.
func (p *Tab) Texts(selector string) []string {
	p.Helper()
	return Evaluate[[]string](p, `new Promise(requestAnimationFrame).then(() =>
		[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.textContent))`, selector)
}

// Expect waits until those are the texts.
func (p *Tab) Expect(selector string, want ...string) {
	p.Helper()
	p.await(selector, want, func(got []string) bool { return slices.Equal(got, want) })
}

// ExpectIn waits until the texts together have each of the parts.
func (p *Tab) ExpectIn(selector string, parts ...string) {
	p.Helper()
	p.await(selector, parts, func(got []string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(strings.Join(got, "\n"), part) })
	})
}

func (p *Tab) await(selector string, want []string, holds func(got []string) bool) {
	p.Helper()
	deadline := time.Now().Add(testbed.Timeout)
	for got := p.Texts(selector); !holds(got); got = p.Texts(selector) {
		if time.Now().After(deadline) {
			p.Fatalf("%s has %q, want %q", selector, got, want)
		}
	}
}

// Until waits until a script gives true.
func (p *Tab) Until(script string, args ...any) {
	p.Helper()
	testbed.Eventually(p, fmt.Sprintf(script, args...), func() bool { return Evaluate[bool](p, script, args...) })
}
