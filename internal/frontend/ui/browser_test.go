package ui

import (
	"testing"

	"github.com/chromedp/cdproto/emulation"

	"github.com/cellactor/cellactor/internal/dev/testbed/browser"
)

const (
	names    = ".row .name"
	statuses = ".row .status"
	selected = `.row[aria-selected="true"] .name`
)

var chromium browser.Browser

func TestMain(m *testing.M) {
	defer chromium.Quit()
	m.Run()
}

// open shows a server's page in a window of its own.
func open(t testing.TB, s *Server) *browser.Tab {
	t.Helper()
	return chromium.Open(t, s.URL())
}

// expectFact waits until the panel's table has a row.
func expectFact(p *browser.Tab, name, value string) {
	p.Helper()
	p.Until(`[...facts.querySelectorAll("dt")].some((dt) => dt.textContent === %q && dt.nextSibling.textContent === %q)`, name, value)
}

func inZone(zone string) func(*browser.Tab) {
	return func(p *browser.Tab) {
		browser.Call(p, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: zone})
	}
}
