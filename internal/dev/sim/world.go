// Package sim runs the product's reactors on one goroutine, with a virtual clock
// and a seeded queue. Only the edges are made up: the network, the log's
// failures, the provider, the containers and the users. It injects faults, heals
// them, and then demands that everything settles.
package sim

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/internal/control/registry"
)

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// A world is one run. Nothing in it may depend on the order of a map.
type world struct {
	random *rand.Rand
	now    time.Time
	agenda agenda
	steps  uint64
	ids    int

	config      registry.Config
	log         *eventlog.Memory
	controllers []*controller
	cloud       cloud
	hosts       []*machine
	vault       vault
	weather     weather
	disaster    disaster
	oracle      oracle
	// kube is nil in a run without a virtual node.
	kube *kubernetes
	// commands counts the users' commands that have no final answer yet.
	commands int
	// ownsHosts is set for a run with hosts, and goingDown for the end of any.
	ownsHosts, goingDown bool
	// hasFiles is set for a run whose pods have inputs, artifacts and caches.
	hasFiles bool
	// sessions has those that users may open, by ID.
	sessions map[string]madeUpSession
	// cronJob is the manifest of the run's CronJob, if it has one.
	cronJob *batchv1.CronJob

	dice       dice
	theme      theme
	reached    Coverage
	transcript transcript
}

func newWorld(seed uint64, config registry.Config) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), now: epoch, config: config, log: &eventlog.Memory{}, reached: Coverage{}}
	w.cloud, w.oracle = newCloud(w), newOracle(w)
	return w
}

// A violation ends the run, by way of a panic.
type violation string

func (w *world) require(holds bool, format string, args ...any) {
	if !holds {
		panic(violation(fmt.Sprintf(format, args...)))
	}
}

// after schedules a step. Steps of one moment keep their order.
func (w *world) after(d time.Duration, do func()) {
	w.steps++
	heap.Push(&w.agenda, step{at: w.now.Add(max(d, 0)).Sub(epoch), order: w.steps, do: do})
}

// advance takes the steps of the next d.
func (w *world) advance(d time.Duration) {
	const maxSteps = 5_000_000
	end := w.now.Add(d)
	for len(w.agenda) > 0 && w.agenda[0].at <= end.Sub(epoch) {
		next := heap.Pop(&w.agenda).(step)
		w.now = epoch.Add(next.at)
		next.do()
		if w.steps > maxSteps {
			panic(violation("the system spins: it has taken " + strconv.Itoa(maxSteps) + " steps"))
		}
	}
	w.now = end
}

func (w *world) newID(prefix string) string {
	w.ids++
	return prefix + strconv.Itoa(w.ids)
}

// between is as likely to give milliseconds as seconds, if the range has both.
func (w *world) between(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), w.random.Float64()))
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

type step struct {
	at    time.Duration
	order uint64
	do    func()
}

// An agenda is a heap of steps.
type agenda []step

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || (a[i].at == a[j].at && a[i].order < a[j].order)
}
func (a *agenda) Push(x any) { *a = append(*a, x.(step)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
