//go:build e2e && linux

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

func TestReplayGivesWhatGetShows(t *testing.T) {
	onSite(t, func(s *site) {
		config := s.write("config.yaml", "warmPools: [{count: 1}]")
		s.up("--config", config)
		s.runJob("job")
		s.startCounter("deleted").wantUndisturbed()
		s.startCounter("reused").wantUndisturbed()
		s.apply(s.script("reused", corev1.RestartPolicyNever, "exit 3"))
		s.awaitStage("reused", commands.StageFinished)

		relabelled := s.job("job")
		relabelled.Labels = map[string]string{"seen": "yes"}
		s.apply(relabelled)
		elsewhere := s.job("no.image")
		elsewhere.Namespace, elsewhere.Spec.Containers[0].Image = "other", s.registry.Host+"/missing:1"
		s.apply(elsewhere)
		moved := s.startCounter("moved")
		testbed.Must(s, s.agentOf(moved.node).Kill())
		moved.awaitMove()
		s.awaitIdle(1)

		equal(s, "pods", len(s.pods()), 4)
		equal(s, "nodes", len(s.nodes()), 3)
		s.wantReplayToMatch()
		s.controller.kill()
		s.up("--config", config)
		s.wantReplayToMatch()
	})
}

// wantReplayToMatch tries again, since a commit may land between its readings.
func (s *site) wantReplayToMatch() {
	s.Helper()
	until(s, func() error {
		log := s.log()
		var replayed, shown struct {
			Pods  []corev1.Pod  `json:",omitempty"`
			Nodes []corev1.Node `json:",omitempty"`
		}
		for _, fold := range replay(s, log, events.KindPod, pod.Rules{}) {
			if fold.State.Exists() {
				replayed.Pods = append(replayed.Pods, pod.Object(fold))
			}
		}
		for _, fold := range replay(s, log, events.KindNode, node.Rules{}) {
			if !fold.State.Terminated {
				replayed.Nodes = append(replayed.Nodes, node.Object(fold))
			}
		}
		shown.Pods, shown.Nodes = s.pods(), s.nodes()
		if got, want := encode(s, shown), encode(s, replayed); got != want {
			return fmt.Errorf("get shows %s\nbut the log gives %s", got, want)
		}
		return nil
	})
}

// replay folds the commits of one kind, and gives the entities in order of name.
func replay[S any](t testing.TB, log []events.Commit, kind events.Kind, rules entity.Rules[S]) []entity.Fold[S] {
	t.Helper()
	folds := map[events.Key]entity.Fold[S]{}
	for _, commit := range log {
		if commit.Kind != kind {
			continue
		}
		data, err := commit.Encode()
		testbed.Must(t, err)
		fold := folds[commit.Key()]
		fold.Key = commit.Key()
		if fold = fold.Apply(rules, events.Record{Key: fold.Key, Seq: commit.Seq, Data: data}); fold.Quarantine != "" {
			t.Fatalf("%s cannot be replayed: %s", fold.Key, fold.Quarantine)
		}
		folds[fold.Key] = fold
	}
	return slices.SortedFunc(maps.Values(folds), func(a, b entity.Fold[S]) int { return a.Key.Compare(b.Key) })
}
