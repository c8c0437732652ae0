//go:build e2e && linux

package e2e

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider/fake"
)

var (
	benchPods = flag.Int("bench.pods", 100_000, "the most pods that run at once, and that have ended")
	benchIdle = flag.Duration("bench.idle", 130*time.Second, "how long idleness is watched; Go collects garbage every two minutes even then")
)

// wave keeps a benchmark's own backlog from being what it measures.
const wave = 5000

// BenchmarkScaleOfPods runs them on fake cells, which share a connection and batch their heartbeats.
func BenchmarkScaleOfPods(b *testing.B) {
	most, d := *benchPods, newDriver(b, cold)
	board := newScoreboard(b, fmt.Sprint(most, " pods"), fmt.Sprint(most/10, " pods"))
	fewInWaves := d.grow(b, "first", most/10)
	few := d.timeCommands(b, "few")
	inWaves := d.grow(b, "rest", most-most/10)
	board.compare("create, from 32 clients: ms a pod", inWaves[max(0, len(inWaves)-3):], fewInWaves[len(fewInWaves)-1:], atMost(1.5))
	for i, many := range d.timeCommands(b, "many") {
		board.compare([]string{"create, to Running: ms", "get: ms", "delete, to Deleted: ms"}[i], many, few[i], atMost(1.5))
	}
	board.state("peak MiB", mebibytesOf(peakResident, d.pids()...), atMost(3072))
	cores, commits := d.watchIdle(b)
	board.state("idle: cores", cores, atMost(1.0/3))
	board.state("idle: commits", commits, atMost(0))
	board.state("cellactor get pod NAME: ms",
		median(inTurn(*benchRounds, func(int) { d.run("get", "pod", fmt.Sprint("first-", most/10, "-1")).ok("Running") })), atMost(100))
	board.state("cellactor get pods, all of them: ms",
		median(inTurn(*benchRounds, func(int) { d.run("get", "pods").ok("Running") })), atMost(3000))
	seconds, mebibytes := d.timeRestarts(b)
	board.state("from kill -9 to a create's reply: s", median(seconds), atMost(15))
	board.state("peak MiB after that", median(mebibytes), atMost(3072))
}

// BenchmarkScaleOfHistory restarts with the same pods running, and ten times as many that have been deleted.
func BenchmarkScaleOfHistory(b *testing.B) {
	most, d := *benchPods, newDriver(b, cold)
	board := newScoreboard(b, fmt.Sprint(most, " deleted"), fmt.Sprint(most/10, " deleted"))
	d.grow(b, "live", most/10)
	d.churn(b, "first", most/10)
	fewLived := mebibytesOf(peakResident, d.pids()...)
	fewSeconds, fewMebibytes := d.timeRestarts(b)
	d.churn(b, "rest", most-most/10)
	board.compare("peak MiB while they come and go", []float64{mebibytesOf(peakResident, d.pids()...)}, []float64{fewLived}, atMost(1.5))
	seconds, mebibytes := d.timeRestarts(b)
	board.compare(fmt.Sprint("restart with ", most/10, " running: s"), seconds, fewSeconds, atMost(3))
	board.compare("peak MiB after that", mebibytes, fewMebibytes, atMost(1.5))
}

// BenchmarkScaleOfConnections has fake cells in this process, each with a key, a TCP connection and heartbeats of its own.
func BenchmarkScaleOfConnections(b *testing.B) {
	const cells = 10_000
	// With room for one cell, the other pods wait for those that join.
	d := newDriver(b, "{provider: fake, limits: {maxCells: 1}}")
	together(b, cells+1, func(client, i int) error { return d.create(client, fmt.Sprint("pod-", i)) })
	secret, err := keys.Join(d.data.JoinKey())
	testbed.Must(b, err)
	began := time.Now()
	together(b, cells, func(_, i int) error { return d.joinFakeCell(secret, fmt.Sprint("separate-", i)) })
	receive(b, d.running(), cells+1)
	board := newScoreboard(b, fmt.Sprint(cells, " connections"), "")
	board.state("to log in and run a pod on each: s", time.Since(began).Seconds(), untargeted)
	before := cpuOf(os.Getpid())
	cores, commits := d.watchIdle(b)
	board.state("idle: the controller's cores", cores, atMost(1.0/3))
	board.state("idle: the cells' cores", (cpuOf(os.Getpid())-before).Seconds()/benchIdle.Seconds(), untargeted)
	board.state("idle: commits", commits, atMost(0))
	board.state("the controller's peak MiB", mebibytesOf(peakResident, d.pids()...), untargeted)
}

func (d *driver) joinFakeCell(secret keys.JoinSecret, node string) error {
	token, err := secret.Token(events.Machine{ID: node, Launch: "none", Provider: fake.Name, Shape: events.Shape{InstanceType: "fake.small"}})
	if err != nil {
		return err
	}
	ca, _ := os.ReadFile(d.data.CA()) // Dial says if there is none.
	log := slog.New(slog.DiscardHandler)
	remote := uplink.Remote{URLFile: d.data.URL(), CA: ca, ServerName: keys.ControllerName, Node: node, Token: token}
	conn, err := uplink.Dial(filepath.Join(d.home, node+".nk"), remote, log)
	if err != nil {
		return err
	}
	link := uplink.New(conn, log)
	d.Cleanup(link.Close)
	if err := link.Listen(node); err != nil {
		return err
	}
	link.Add(agent.Config{
		Node: node, Heartbeat: config.Default().Health.Heartbeat.Duration, Info: events.NodeInfo{Architecture: runtime.GOARCH},
		Runtime: fake.NewRuntime(d.Context(), link), Disk: &agent.Memory{},
	})
	return nil
}

// grow gives, for each wave, the milliseconds that a pod has taken.
func (d *driver) grow(b *testing.B, prefix string, pods int) (times []float64) {
	for ; pods > 0; pods -= wave {
		took, _ := burst(b, d, fmt.Sprint(prefix, "-", pods), min(pods, wave))
		times = append(times, millis(took)/float64(min(pods, wave)))
	}
	return times
}

func (d *driver) churn(b *testing.B, prefix string, pods int) {
	for ; pods > 0; pods -= wave {
		name, count := fmt.Sprint(prefix, "-", pods), min(pods, wave)
		burst(b, d, name, count)
		together(b, count, func(client, i int) error { return d.remove(client, fmt.Sprint(name, "-", i)) })
		receive(b, d.deleted, count)
	}
}

// timeCommands gives the times of creates, gets and deletes, one at a time.
func (d *driver) timeCommands(b *testing.B, prefix string) [3][]float64 {
	const count = 1000
	return [...][]float64{
		oneByOne(b, d, prefix, count),
		inTurn(count, func(i int) { testbed.Must(b, d.get(fmt.Sprint(prefix, "-", i))) }),
		inTurn(count, func(i int) {
			testbed.Must(b, d.remove(0, fmt.Sprint(prefix, "-", i)))
			receive(b, d.deleted, 1)
		}),
	}
}

func (d *driver) watchIdle(b *testing.B) (cores, commits float64) {
	heard, err := d.conns[0].SubscribeSync("cell.events.>")
	testbed.Must(b, err)
	before := cpuOf(d.pids()...)
	time.Sleep(*benchIdle)
	count, _, err := heard.Pending()
	testbed.Must(b, err)
	return (cpuOf(d.pids()...) - before).Seconds() / benchIdle.Seconds(), float64(count)
}

// timeRestarts reads the memory when the cells have had time to be missed, which none may be.
func (d *driver) timeRestarts(b *testing.B) (seconds, mebibytes []float64) {
	for range *benchRounds {
		for _, conn := range d.conns {
			conn.Close()
		}
		d.controller.kill()
		began, name := time.Now(), fmt.Sprint("restart-", len(d.controllers))
		d.up("--config", d.config)
		d.dial()
		testbed.Must(b, d.create(0, name))
		seconds = append(seconds, time.Since(began).Seconds())
		receive(b, d.running(), 1)
		states, err := d.conns[0].SubscribeSync(commands.StatePrefix + "pod.>")
		testbed.Must(b, err)
		if state, err := states.NextMsg(2 * config.Default().Health.UnknownAfter.Duration); err == nil {
			b.Fatalf("a restart has disturbed a pod: %s", state.Data)
		}
		testbed.Must(b, states.Unsubscribe())
		mebibytes = append(mebibytes, mebibytesOf(peakResident, d.pids()...))
	}
	return seconds, mebibytes
}
