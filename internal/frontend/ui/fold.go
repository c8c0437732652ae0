package ui

import (
	"cmp"

	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/quota"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/history/audit"
)

// folds has the objects whose history is open, of the kinds that have lanes. Unlike an audit.World it forgets closed
// entities, and does not stop at a quarantined entity.
type folds struct{ readmodel.Store }

func newFolds() folds { return folds{readmodel.NewStore()} }

// apply folds in the next commit, and reports whether it is about an object that it knows.
func (f folds) apply(commit *audit.Commit) (sight, bool) {
	switch commit.Record.Key.Kind {
	case events.KindPod:
		return advance(f.Pods, pod.Rules{}, commit, seePod)
	case events.KindNode:
		return advance(f.Nodes, node.Rules{}, commit, seeNode)
	case events.KindJob:
		return advance(f.Jobs, job.Rules{}, commit, seeJob)
	case events.KindCronJob:
		return advance(cronjob.Kind.In(f.Tables), cronjob.Rules{}, commit, seeCronJob)
	case events.KindResourceQuota:
		return advance(quota.Kind.In(f.Tables), quota.Rules{}, commit, seeQuota)
	}
	return sight{}, false
}

func advance[S any](
	table *entity.Table[S], rules entity.Rules[S], commit *audit.Commit, see func(entity.Fold[S]) (sight, bool),
) (sight, bool) {
	key := commit.Record.Key
	fold := table.Get(key)
	fold.Seq = cmp.Or(fold.Seq, commit.Prev)
	if commit.Unreadable != nil {
		fold = fold.Apply(rules, commit.Record) // This quarantines it, as in the controller.
	} else {
		fold = fold.ApplyCommit(rules, commit.Commit)
	}
	// A late commit may be about an object that has been forgotten.
	seen, known := see(fold)
	if _, closed := fold.Tombstone(rules); closed || !known {
		table.Delete(key)
	} else {
		table.Put(&fold)
	}
	return seen, known
}
