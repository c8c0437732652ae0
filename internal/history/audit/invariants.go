package audit

import (
	"strings"
	"time"

	"github.com/cellactor/cellactor/events"
)

// invariants keeps its own model of the entities, so that it does not depend on the rules that it checks.
type invariants struct {
	pods     map[events.Key]*podModel
	nodes    map[string]*nodeModel
	launches map[string]*launchModel
	jobs     map[events.Key]*jobModel
	cronJobs map[events.Key]*cronJobModel
	// spent says of each token that has been issued whether it has been used.
	spent map[string]bool
	// daemons has the pod of each set on each node.
	daemons map[[3]string]string
	quotas  map[events.Key]*quotaModel
	users   map[string]events.UserAdded
	// deleting has the deletions of sets, and the down, that are under way.
	deleting        map[events.Key]bool
	archivedThrough uint64
	paused          bool
}

func newInvariants() invariants {
	return invariants{
		pods: map[events.Key]*podModel{}, nodes: map[string]*nodeModel{}, launches: map[string]*launchModel{},
		jobs: map[events.Key]*jobModel{}, cronJobs: map[events.Key]*cronJobModel{},
		spent: map[string]bool{}, daemons: map[[3]string]string{}, users: map[string]events.UserAdded{}, deleting: map[events.Key]bool{},
		quotas: map[events.Key]*quotaModel{},
	}
}

// A verdict keeps the first requirement that does not hold.
type verdict string

func (v *verdict) require(holds bool, otherwise string) {
	if !holds && *v == "" {
		*v = verdict(otherwise)
	}
}

const foreignEvent = "the event is not one of this kind of entity"

// check applies an event to the model, and says which invariant it breaks, if any.
func (inv *invariants) check(commit events.Commit, event events.Event) string {
	var v verdict
	switch event.(type) {
	case events.NothingChanged:
		return ""
	case events.Archived:
		v.require(len(commit.Events) > 1 || commit.Prev <= inv.archivedThrough, "no archive has what it stands in for")
		v.require(isArchived(commit.Events[0]), "it does not come first")
		return string(v)
	case events.NodeChosen, events.LaunchRequested:
		v.require(!inv.paused, "the controller is paused")
	}
	switch commit.Kind {
	case events.KindPod:
		inv.checkPod(&v, commit, event)
	case events.KindNode:
		inv.checkNode(&v, commit, event)
	case events.KindLaunch:
		inv.checkLaunch(&v, commit, event)
	case events.KindJob:
		inv.checkJob(&v, commit, event)
	case events.KindCronJob:
		inv.checkCronJob(&v, commit, event)
	case events.KindResourceQuota:
		inv.checkQuota(&v, commit, event)
	case events.KindToken:
		inv.checkToken(&v, commit, event)
	case events.KindCluster:
		inv.checkCluster(&v, commit, event)
	case events.KindRoster:
		inv.checkRoster(&v, event)
	case events.KindDeletion:
		inv.checkDeletion(&v, commit, event)
	case events.KindDenial:
		checkDenial(&v, commit, event)
	}
	return string(v)
}

func (inv *invariants) forget(key events.Key) {
	switch key.Kind {
	case events.KindNode:
		delete(inv.nodes, key.Name)
	case events.KindLaunch:
		delete(inv.launches, key.Name)
	}
}

type launchModel struct {
	count  int
	filled bool
}

func (inv *invariants) checkLaunch(v *verdict, commit events.Commit, event events.Event) {
	open := inv.launches[commit.Name]
	switch e := event.(type) {
	case events.LaunchRequested:
		v.require(commit.Version == 1, "the launch has been recorded before")
		inv.launches[commit.Name] = &launchModel{count: e.Count}
	case events.LaunchFilled:
		v.require(open != nil && !open.filled, "the launch is not waiting for machines")
		if *v == "" {
			v.require(len(e.Machines) <= open.count, "more machines came than were asked for")
			open.filled = true
		}
	case events.LaunchDelayed, events.LaunchHalted:
		v.require(open != nil && !open.filled, "the launch is not waiting for machines")
	case events.LaunchClosed:
		v.require(open != nil || commit.Version == 1, "the launch has been closed before")
	default:
		v.require(false, foreignEvent)
	}
}

func (inv *invariants) checkToken(v *verdict, commit events.Commit, event events.Event) {
	spent, issued := inv.spent[commit.Name]
	switch event.(type) {
	case events.TokenIssued:
		v.require(!issued, "the token has been issued before")
		inv.spent[commit.Name] = false
	case events.TokenUsed:
		v.require(issued && !spent, "the token has been used before, or was never issued")
		inv.spent[commit.Name] = true
	default:
		v.require(false, foreignEvent)
	}
}

func (inv *invariants) checkCluster(v *verdict, commit events.Commit, event events.Event) {
	switch e := event.(type) {
	case events.ArchiveWritten:
		v.require(e.From == inv.archivedThrough+1 && e.From <= e.Through && e.Through < commit.Seq,
			"the archive does not follow on from the last")
		inv.archivedThrough = e.Through
	case events.Restored:
		inv.paused = true
	case events.Resumed:
		v.require(inv.paused, "the controller is not paused")
		inv.paused = false
	case events.DownBegun, events.DownFinished:
		inv.checkDeletion(v, commit, event)
	case events.BackupBegun:
	default:
		v.require(false, foreignEvent)
	}
}

// checkDeletion is for a down too.
func (inv *invariants) checkDeletion(v *verdict, commit events.Commit, event events.Event) {
	key := commit.Key()
	switch event.(type) {
	case events.SetDeletionBegun, events.DownBegun:
		v.require(!inv.deleting[key], "it has begun already")
		inv.deleting[key] = true
	case events.SetDeletionFinished, events.DownFinished:
		v.require(inv.deleting[key], "it has not begun")
		delete(inv.deleting, key)
	default:
		v.require(false, foreignEvent)
	}
}

func (inv *invariants) checkRoster(v *verdict, event events.Event) {
	switch e := event.(type) {
	case events.UserAdded:
		for _, other := range inv.users {
			v.require(other.Name != e.Name && other.Key != e.Key && other.Account != e.Account, "another user has that name, key or account")
		}
		inv.users[e.Name] = e
	case events.UserRemoved:
		v.require(inv.users[e.Name].Name != "", "there is no such user")
		delete(inv.users, e.Name)
	default:
		v.require(false, foreignEvent)
	}
}

func checkDenial(v *verdict, commit events.Commit, event events.Event) {
	denied, is := event.(events.CommandDenied)
	v.require(is, foreignEvent)
	day, named := strings.CutPrefix(commit.Name, commit.By+"-")
	v.require(named && len(day) == len(time.DateOnly), "it is among another user's denials")
	v.require(denied.Omitted >= 0, "its count is negative")
}
