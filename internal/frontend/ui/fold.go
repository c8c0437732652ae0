package ui

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/history/audit"
)

// A state is what a lane shows of a pod or a node. Few differ, so they are shared.
type state struct {
	Stage    commands.Stage  `json:"stage"`
	Phase    corev1.PodPhase `json:"phase"`
	Reason   string          `json:"reason"`
	Ready    bool            `json:"ready"`
	Restarts int32           `json:"restarts"`
}

func (s state) gone() bool {
	return s.Stage == commands.StageDeleted || s.Stage == commands.StageTerminated
}

// A sight is a pod or a node just after a commit.
type sight struct {
	state
	uid string
	// peer is a pod's node, or a node's pod.
	peer    string
	details func() details
}

// folds has the pods and nodes whose history is open. Unlike an audit.World it forgets closed
// entities, and does not stop at a quarantined entity.
type folds struct{ readmodel.Store }

func newFolds() folds { return folds{readmodel.NewStore()} }

// apply folds in the next commit, and reports whether it is about a pod or a node that it knows.
func (f folds) apply(commit *audit.Commit) (sight, bool) {
	key := commit.Record.Key
	switch key.Kind {
	case events.KindPod:
		if fold := advance(f.Pods, pod.Rules{}, commit); fold.State.Pod != nil {
			s := pod.StateMessage(fold)
			if s.Expired { // Its lane ends as a deleted pod's does.
				s.Stage = commands.StageDeleted
			}
			return sight{
				state: state{Stage: s.Stage, Phase: s.Phase, Reason: s.Reason, Ready: s.Ready, Restarts: s.Restarts},
				uid:   s.UID, peer: s.Node, details: func() details { return podDetails(pod.Object(fold), s) },
			}, true
		}
		f.Pods.Delete(key)
	case events.KindNode:
		if fold := advance(f.Nodes, node.Rules{}, commit); fold.State.Exists() {
			s := node.StateMessage(fold)
			return sight{
				state: state{Stage: s.Stage, Reason: s.Reason, Ready: s.Ready == corev1.ConditionTrue},
				peer:  s.Pod, details: func() details { return nodeDetails(node.Object(fold), s) },
			}, true
		}
		f.Nodes.Delete(key) // It was a late commit about a cell that has been forgotten.
	}
	return sight{}, false
}

func advance[S any](table *entity.Table[S], rules entity.Rules[S], commit *audit.Commit) entity.Fold[S] {
	key := commit.Record.Key
	fold := table.Get(key)
	fold.Seq = cmp.Or(fold.Seq, commit.Prev)
	if commit.Unreadable != nil {
		fold = fold.Apply(rules, commit.Record) // This quarantines it, as in the controller.
	} else {
		fold = fold.ApplyCommit(rules, commit.Commit)
	}
	if _, closed := fold.Tombstone(rules); closed {
		table.Delete(key)
	} else {
		table.Put(&fold)
	}
	return fold
}
