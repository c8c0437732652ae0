package ui

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// A tab is the page in a headless Chromium of its own.
type tab struct {
	testing.TB
	ctx context.Context
}

// open also fails the test for any error in the console, and any request that goes elsewhere.
func open(t testing.TB, s *Server) *tab {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(testbed.NeedProgram(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	browser, quit := chromedp.NewExecAllocator(t.Context(), options...)
	ctx, closeTab := chromedp.NewContext(browser)
	var watchers sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		quit()
		watchers.Wait()
	})
	p := &tab{t, ctx}
	p.do(chromedp.EmulateViewport(1440, 800))

	console, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	watchers.Go(func() {
		for message, err := range console {
			// The browser notes each request that an outage fails.
			if err == nil && message.Source != "network" {
				t.Errorf("the console has: %s", message)
			}
		}
	})
	watchers.Go(func() {
		for sent, err := range requests {
			if err == nil && !strings.HasPrefix(sent.Request.URL, s.URL()) {
				t.Errorf("the page asked for %s", sent.Request.URL)
			}
		}
	})
	p.do(chromedp.Navigate(s.URL()))
	p.expect("#connection", "Connected")
	return p
}

func (p *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	must(p, chromedp.Do(p.ctx, actions...))
}

func (p *tab) press(keys ...string) {
	p.Helper()
	p.do(chromedp.KeyEvent(strings.Join(keys, "")))
}

// filter presses / and types. With press, the slash would be typed even though the page has taken the key.
func (p *tab) filter(keys ...string) {
	p.Helper()
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	must(p, err)
	p.press(keys...)
}

// click lets the page draw what is due, and looks again if that replaces the element before the press.
func (p *tab) click(selector string) {
	p.Helper()
	var err error
	testbed.Eventually(p, selector+" stays", func() bool {
		p.texts(selector)
		err = chromedp.Do(p.ctx, chromedp.Click(chromedp.CSS(selector)))
		return err == nil || !strings.Contains(err.Error(), "(-32000)")
	})
	must(p, err)
}

func (p *tab) prefer(scheme string) {
	p.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(p, err)
}

func evaluate[T any](p *tab, script string, args ...any) T {
	p.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](fmt.Sprintf(script, args...), chromedp.EvalAwaitPromise))
	must(p, err)
	return value
}

// texts gives that of each element that matches and is shown, once the next frame is drawn.
func (p *tab) texts(selector string) []string {
	p.Helper()
	return evaluate[[]string](p, `new Promise(requestAnimationFrame).then(() =>
		[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.textContent))`, selector)
}

// expect waits until those are the texts.
func (p *tab) expect(selector string, want ...string) {
	p.Helper()
	for deadline := time.Now().Add(testbed.Timeout); ; {
		got := p.texts(selector)
		if slices.Equal(got, want) {
			return
		}
		if time.Now().After(deadline) {
			p.Fatalf("%s has %q, want %q", selector, got, want)
		}
	}
}

func (p *tab) until(script string, args ...any) {
	p.Helper()
	testbed.Eventually(p, fmt.Sprintf(script, args...), func() bool { return evaluate[bool](p, script, args...) })
}
