// Package browser drives the page of cellactor ui in a headless Chromium, for tests.
package browser

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// A Browser is one Chromium, whose windows share its connections.
// The zero Browser starts with its first window, so that tests can share one. They must take turns.
type Browser struct {
	ctx  context.Context
	quit func()
}

// Quit ends the browser, if it has started.
func (b *Browser) Quit() {
	if b.quit != nil {
		b.quit()
	}
	*b = Browser{}
}

func (b *Browser) start(t testing.TB) {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(testbed.NeedProgram(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, quit := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeFirst := chromedp.NewContext(allocator)
	b.quit = func() {
		closeFirst()
		quit()
	}
	testbed.Must(t, chromedp.Do(ctx))
	b.ctx = ctx
}

// Open shows the page in a new window, after the preparations, and returns once it is connected.
// It fails the test for any error in the console, and any request that goes elsewhere.
func (b *Browser) Open(t testing.TB, url string, preparations ...func(*Tab)) *Tab {
	t.Helper()
	if b.ctx == nil {
		b.start(t)
	}
	ctx, closeTab := chromedp.NewContext(b.ctx, chromedp.WithNewWindow(true))
	var watchers sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		watchers.Wait()
	})
	p := &Tab{t, ctx}
	p.Resize(1440, 800)

	console, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	watchers.Go(func() {
		for message, err := range console {
			// The browser notes each request that an outage fails.
			if err == nil && message.Source != "network" {
				t.Errorf("the console has: %s", message)
			}
		}
	})
	home, _, _ := strings.Cut(url, "#")
	watchers.Go(func() {
		for sent, err := range requests {
			if err == nil && !strings.HasPrefix(sent.Request.URL, home) {
				t.Errorf("the page asked for %s", sent.Request.URL)
			}
		}
	})
	for _, prepare := range preparations {
		prepare(p)
	}
	p.Do(chromedp.Navigate(url))
	p.Expect("#connection", "Connected")
	return p
}
