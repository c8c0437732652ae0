package sim

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/cellactor/cellactor/actors/dispenser"
	"github.com/cellactor/cellactor/actors/healthcheck"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/provider"
)

// storm is how long faults strike and users act.
const storm = 2 * time.Minute

// A Result is what one seed led to.
type Result struct {
	Seed uint64
	// Violation is empty if every check held.
	Violation string
	Reached   Coverage
	Steps     uint64

	transcript transcript
	log        recorded
}

// Transcript tells the run, up to the violation if there was one.
func (r Result) Transcript() string { return r.transcript.String() }

// Records gives every commit of the run, those that were archived too.
func (r Result) Records() []events.Record { return r.log.records }

// Run plays one seed.
func Run(seed uint64) Result {
	w := newWorld(seed, defaultConfig())
	problem := w.guard(func() {
		w.chooseTheme()
		w.chooseConfig()
		w.chooseHazards()
		w.applyTheme()
		w.startController()
		for i := range pick(w, 1, 2, 3, 4, 9) {
			w.scheduleUser(string(rune('a'+i)), storm)
		}
		w.scheduleSecret(storm)
		if w.hasFiles {
			w.scheduleFiles(storm)
		}
		if w.random.IntN(8) == 0 {
			w.scheduleRoster(storm)
		}
		if w.ownsHosts {
			w.scheduleHosts(storm)
		}
		if w.config.Registrar.Discover != nil {
			w.scheduleInstances(storm)
		}
		for i := range pick(w, 0, 0, 0, 1, 2) {
			w.scheduleSet(fmt.Sprint("set", i+1), storm)
		}
		if w.oneIn(4, lostWork) {
			w.joinKubernetes()
			for _, name := range pick(w, []string{"x"}, []string{"x", "y", "z"}, []string{"x", "a"}) {
				w.scheduleKubeUser(name, storm)
			}
		}
		if w.oneIn(5) {
			w.scheduleJobs(storm)
		}
		if w.theme >= manyTeams {
			w.scheduleTeams(storm)
		}
		if w.isolates() {
			w.scheduleIsolation(storm)
		}
		if w.stopsCells() {
			w.schedulePower(storm)
		}
		if w.theme == busyUsers {
			w.scheduleSessions(storm)
			w.scheduleDenials(storm)
		}
		w.scheduleDeletions(storm)
		w.scheduleIncidents()
		w.runWithFaults()

		w.dice = dice{}
		w.note("fault", "no new fault strikes from here on")
		w.advance(longestIncident + 2*maxDelay)
		if w.reached["busy orphan"] > 0 {
			w.clearUnknownWork()
		}
		w.stopCronJob()
		w.settle()
		w.liftCeiling()
		if w.reached["Archived"] > 0 {
			w.comeBackInAWeek()
		}
		w.empty()
	})
	return Result{Seed: seed, Violation: problem, Reached: w.reached, Steps: w.steps, transcript: w.transcript, log: w.oracle.recorded}
}

// runWithFaults has one run in six lose its log afterwards, and go on from a backup.
func (w *world) runWithFaults() {
	if !w.oneIn(6, lostWork) {
		w.advance(storm)
		return
	}
	w.after(pick(w, w.between(latency, storm), time.Duration(w.random.Int64N(int64(storm)))), w.backUp)
	w.advance(storm)
	if w.restore() {
		w.after(w.between(latency, time.Minute), w.resume)
		w.after(w.between(time.Minute, storm), w.updateEveryPod)
		w.after(w.between(time.Minute, 2*storm), w.clearUnknownWork)
		w.advance(storm)
	}
}

// guard gives the violation or the panic that play ends in, if any.
func (w *world) guard(play func()) (problem string) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			problem = string(cause)
		default:
			problem = fmt.Sprintf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	play()
	return ""
}

// defaultConfig has the product's default times.
func defaultConfig() registry.Config {
	return registry.Config{
		Pod:    pod.Rules{StartDeadline: 10 * time.Minute},
		Node:   node.Rules{BootDeadline: 5 * time.Minute, Heartbeat: 3 * time.Second},
		Launch: launch.Rules{Deadline: 5 * time.Minute},
		Dispenser: dispenser.Config{
			Catalog:  func() provider.Catalog { return provider.Catalog{Types: instanceTypes, ChoosesType: true} },
			MaxCells: 100,
		},
		Health:    healthcheck.Config{Heartbeat: 3 * time.Second, UnknownAfter: 10 * time.Second, LostAfter: 30 * time.Second},
		ListEvery: 30 * time.Second, KeepClosed: 1000,
	}
}

// chooseConfig shortens the deadlines, so that they fall within the storm.
func (w *world) chooseConfig() {
	c := &w.config
	c.Pod.StartDeadline = pick(w, 20*time.Second, 90*time.Second)
	c.Node.BootDeadline = pick(w, 20*time.Second, 90*time.Second)
	c.Launch.Deadline = c.Node.BootDeadline
	c.Health.UnknownAfter = pick(w, 5*time.Second, 10*time.Second)
	c.Health.LostAfter = pick(w, c.Health.UnknownAfter, 30*time.Second, 30*time.Second)
	c.ListEvery = pick(w, 5*time.Second, 30*time.Second)
	c.Dispenser.MaxCells = pick(w, 2, 3, 100, 100)
	c.KeepClosed, c.Pod.KeepFinished = pick(w, 1, 3, 1000), pick(w, 0, time.Second, time.Minute)
	if w.theme != fullMachine && w.oneIn(3, noticeOnBadDisk) {
		w.sellMachines()
		c.Dispenser.MaxCostPerHour = pick(w, 0, 0, 0.26, 1.01)
	}
	if w.random.IntN(2) == 0 {
		c.Dispenser.Pools = []dispenser.Pool{{InstanceType: pick(w, instanceTypes...).Name, Count: pick(w, 1, 2), Images: []string{"app"}}}
	}
	w.hasFiles = w.theme > fullMachine && w.oneIn(4)
	w.ownsHosts = w.oneIn(3, isolatedOnHosts)
	if w.ownsHosts && w.random.IntN(2) == 0 {
		w.expectHosts()
	}
}

// longestIncident outlasts a Never pod's timeout.
const longestIncident = 6 * time.Minute

func (w *world) scheduleIncidents() {
	// A few kinds, several times each, so that faults of a kind meet.
	kinds := []incident{pick(w, incidents...), pick(w, incidents...), incidentNamed(pick[Fault](w, "dead cell", "frozen cell"))}
	if w.config.Pod.Cloud {
		kinds = append(kinds, incidentNamed("spot notice"), incidentNamed(pick[Fault](w, "spot notice", "reclaimed cell")))
	}
	if w.ownsHosts {
		kinds = append(kinds, incidentNamed("host cut off"), incidentNamed(pick[Fault](w, "host cut off", "host switched off")))
	}
	if w.kube != nil {
		kinds = append(kinds, incidentNamed("killed virtual node"))
	}
	if w.random.IntN(6) == 0 {
		kinds = append(kinds, incidentNamed("archive"))
	}
	for range w.random.IntN(12) {
		kind, lasts := pick(w, kinds...), w.between(time.Second, longestIncident)
		at := pick(w, w.between(latency, storm), time.Duration(w.random.Int64N(int64(storm))))
		w.after(at, func() { w.happen(kind, "", lasts) })
	}
	if w.random.IntN(4) == 0 {
		w.after(0, func() { w.happen(incidentNamed("two controllers"), "", storm) })
		// Claims that are overtaken by their release make epochs rise, which a
		// controller that is behind must cope with.
		if w.random.IntN(2) == 0 {
			w.dice.slowPoint, w.dice.chances[slowMessageType] = "ClaimSlot", 0.6
		}
	}
}

func incidentNamed(fault Fault) incident {
	for _, i := range slices.Concat(incidents, powerIncidents) {
		if i.fault == fault {
			return i
		}
	}
	panic(violation("there is no incident " + fault))
}
