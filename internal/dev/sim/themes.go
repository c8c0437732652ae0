package sim

import (
	"slices"
	"time"
)

// A theme makes faults and workloads meet in one run that would hardly ever meet by chance.
type theme int

const (
	// lostWork is the loss of a log that had long jobs from a cluster, and updates.
	lostWork theme = iota + 1
	// noticeOnBadDisk is a spot notice that the agent cannot write down.
	noticeOnBadDisk
	// unclaimedLaunch is a machine that is listed again and again before it is a node.
	unclaimedLaunch
	// fullMachine is large pods on cells that share one machine.
	fullMachine
	// isolatedOnHosts and isolatedAnywhere are microVMs, network rules and ceilings. The first always has hosts.
	isolatedOnHosts
	isolatedAnywhere
	// stoppedPool and keptResults are cells that stop: for a warm pool, and by themselves.
	stoppedPool
	keptResults
	// busyUsers is sessions, and denials.
	busyUsers
)

// chooseTheme gives each theme to one run in twenty. The other runs have none.
func (w *world) chooseTheme() { w.theme = theme(w.random.IntN(20)) }

// oneIn is true in one run of n, and in each that has one of the themes.
func (w *world) oneIn(n int, themes ...theme) bool {
	return slices.Contains(themes, w.theme) || w.random.IntN(n) == 0
}

// applyTheme comes after the run's own choice of settings and hazards.
func (w *world) applyTheme() {
	switch w.theme {
	case noticeOnBadDisk:
		w.dice.chances[ledgerWriteFails] = 0.2
	case unclaimedLaunch:
		w.config.ListEvery = 5 * time.Second
		w.dice.slowPoint, w.dice.chances[slowMessageType], w.dice.chances[cellNeverBoots] = "Enroll", 1, 0.5
	case fullMachine:
		w.shareMachine()
	case isolatedOnHosts, isolatedAnywhere:
		w.offerMicroVMs()
		if w.theme == isolatedOnHosts && w.oneIn(2) { // A host may then lose an ability between an offer and its claim.
			w.dice.slowPoint, w.dice.chances[slowMessageType] = "ClaimSlot", 1
		}
	case stoppedPool:
		w.stopMachines(pick(w, 1, 2))
	case keptResults:
		w.stopMachines(0)
		w.sellBurstableMachines()
	case lostWork, busyUsers:
	}
}
