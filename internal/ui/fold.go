package ui

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/audit"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/view"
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

// folds has the pods and nodes whose history is open. Unlike an audit.World it keeps
// nothing of the others, and goes on past one that is quarantined.
type folds struct {
	pods  map[events.Key]shell.Fold[pod.State]
	nodes map[events.Key]shell.Fold[node.State]
}

func newFolds() folds {
	return folds{pods: map[events.Key]shell.Fold[pod.State]{}, nodes: map[events.Key]shell.Fold[node.State]{}}
}

// apply folds in the next commit, and reports whether it is about a pod or a node that it knows.
func (f folds) apply(commit *audit.Commit) (sight, bool) {
	key := commit.Record.Key
	switch key.Kind {
	case events.KindPod:
		if fold := advance(f.pods, pod.Rules{}, commit); fold.State.Pod != nil {
			s := view.PodState(fold)
			if s.Expired { // Its lane ends as a deleted pod's does.
				s.Stage = commands.StageDeleted
			}
			return sight{
				state: state{Stage: s.Stage, Phase: s.Phase, Reason: s.Reason, Ready: s.Ready, Restarts: s.Restarts},
				uid:   s.UID, peer: s.Node, details: func() details { return podDetails(view.Pod(fold), s) },
			}, true
		}
		delete(f.pods, key)
	case events.KindNode:
		if fold := advance(f.nodes, node.Rules{}, commit); fold.State.Exists() {
			s := view.NodeState(fold)
			return sight{
				state: state{Stage: s.Stage, Reason: s.Reason, Ready: s.Ready == corev1.ConditionTrue},
				peer:  s.Pod, details: func() details { return nodeDetails(view.Node(fold), s) },
			}, true
		}
		delete(f.nodes, key) // It was a late word about a cell that has been forgotten.
	}
	return sight{}, false
}

func advance[S any](open map[events.Key]shell.Fold[S], rules shell.Rules[S], commit *audit.Commit) shell.Fold[S] {
	key := commit.Record.Key
	fold, known := open[key]
	if !known {
		fold = shell.Fold[S]{Key: key, Seq: commit.Prev}
	}
	if commit.Unreadable != nil {
		fold = fold.Apply(rules, commit.Record) // This quarantines it, as in the controller.
	} else {
		fold = fold.ApplyCommit(rules, commit.Commit)
	}
	if _, closed := fold.Residue(rules); closed {
		delete(open, key)
	} else {
		open[key] = fold
	}
	return fold
}
