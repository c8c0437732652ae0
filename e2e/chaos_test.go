//go:build e2e && linux

package e2e

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	chaosFaults = flag.Int("chaos.faults", 0, "how many faults TestChaos injects; it is skipped without any")
	chaosSeed   = flag.Uint64("chaos.seed", 1, "chooses the faults")
	chaosTimed  = flag.Bool("chaos.timed", true, "fail if commands are not served again in time")
)

// How soon commands must be served again.
const (
	afterAController = 5 * time.Second
	afterAServer     = 15 * time.Second
)

// A blow strikes, and gives the way to mend it.
type blow struct {
	name   string
	within time.Duration
	strike func(*datacentre, *rand.Rand) (mend func())
}

func onController(name string, which func(*datacentre) *member, strike func(*member) func()) blow {
	return blow{name, afterAController, func(d *datacentre, _ *rand.Rand) func() { return strike(which(d)) }}
}

func onServer(name string, strike func(*member) func()) blow {
	return blow{name, afterAServer, func(d *datacentre, random *rand.Rand) func() { return strike(d.servers[random.IntN(len(d.servers))]) }}
}

// The first few are what a short run gets.
var blows = []blow{
	onController("kill the active controller", (*datacentre).active, (*member).kill),
	onServer("kill a server", (*member).kill),
	onController("freeze the active controller", (*datacentre).active, (*member).freeze),
	onServer("cut a server off from the others", (*member).estrange),
	onController("unplug the active controller", (*datacentre).active, (*member).unplug),
	onServer("freeze a server", (*member).freeze),
	onServer("unplug a server", (*member).unplug),
	onController("stop the active controller", (*datacentre).active, (*member).stop),
	onController("kill the standby", (*datacentre).standby, (*member).kill),
	onController("freeze the standby", (*datacentre).standby, (*member).freeze),
}

// TestChaos has three servers and two controllers, each in a network of its own, and the EC2 stand-in's instances for cells.
func TestChaos(t *testing.T) {
	if *chaosFaults == 0 {
		t.Skip("make chaos runs it")
	}
	d := newDatacentre(t)
	load := startLoad(d)
	random, outages := rand.New(rand.NewPCG(*chaosSeed, 0)), map[string][]time.Duration{}
	for i := range *chaosFaults {
		b := blows[i%len(blows)]
		load.longestWait()
		mend := b.strike(d, random)
		// It lasts until commands are served again, and for a while longer.
		load.awaitService()
		time.Sleep(time.Duration(random.Int64N(int64(5 * time.Second))))
		load.awaitService()
		mend()
		d.awaitWhole()
		load.awaitService()
		outage := load.longestWait().Round(time.Millisecond)
		t.Logf("fault %d, %s: the longest wait for an answer was %s", i+1, b.name, outage)
		outages[b.name] = append(outages[b.name], outage)
		if outage > b.within && *chaosTimed {
			t.Errorf("that is over %s", b.within)
		}
	}
	for _, b := range blows {
		if waits := slices.Sorted(slices.Values(outages[b.name])); len(waits) > 0 {
			t.Logf("%-33s %2d times, median %6s, longest %6s", b.name, len(waits), waits[len(waits)/2], waits[len(waits)-1])
		}
	}
	if *chaosFaults >= len(blows) {
		blackOut(d, load, "two servers", d.servers[:2], (*member).kill)
		blackOut(d, load, "both controllers", d.controllers, (*member).freeze)
	}
	load.finish()
	d.run("audit", "verify").ok()
}

// blackOut lasts for longer than a cell may be silent, which the other faults do not.
func blackOut(d *datacentre, load *load, name string, members []*member, strike func(*member) func()) {
	var mends []func()
	for _, m := range members {
		mends = append(mends, strike(m))
	}
	time.Sleep(d.config.Health.LostAfter.Duration * 4 / 3)
	for _, mend := range mends {
		mend()
	}
	mended := time.Now()
	load.awaitService()
	d.Logf("without %s: served again %s after their return", name, time.Since(mended).Round(time.Millisecond))
	d.awaitWhole()
}
