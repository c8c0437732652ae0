package deletion

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

var begun = events.SetDeletionBegun{PodSet: events.PodSet{Namespace: "default", LabelSelector: "batch=1"}, Count: 2}

func TestDeletion(t *testing.T) {
	finished := events.SetDeletionFinished{}
	rulestest.Run(t, Rules{}, events.DeletionKey("d"), rulestest.Cases{
		"one commit begins the deletion of a whole set": {
			When: protocol.BeginDeletion{SetDeletionBegun: begun}, Then: rulestest.History{begun}, Owes: rulestest.Owed{},
		},
		"a repeat changes nothing": {
			Given: rulestest.History{begun}, When: protocol.BeginDeletion{SetDeletionBegun: begun},
		},
		"the deletion of an empty set finishes at once": {
			When: protocol.BeginDeletion{}, Then: rulestest.History{events.SetDeletionBegun{}, finished},
		},
		"a deletion finishes": {
			Given: rulestest.History{begun}, When: protocol.FinishDeletion{Seq: 1}, Then: rulestest.History{finished},
		},
		"a deletion finishes once": {
			Given: rulestest.History{begun, finished}, When: protocol.FinishDeletion{Seq: 1},
		},
		"a late end does not finish the next deletion of that ID": {
			Given: rulestest.History{begun, finished, begun}, When: protocol.FinishDeletion{Seq: 1},
		},
	})
}

func TestADeletionCoversTheMatchingPodsThatWereCreatedBeforeIt(t *testing.T) {
	summary := Rules{}.Evolve(State{}, begun, events.Commit{Kind: events.KindDeletion, Name: "d", Seq: 10}).Summary()
	for name, c := range map[string]struct {
		namespace, batch string
		created          uint64
		want             bool
	}{
		"an earlier pod":    {"default", "1", 9, true},
		"a later pod":       {"default", "1", 11, false},
		"other labels":      {"default", "2", 9, false},
		"another namespace": {"other", "1", 9, false},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Labels: map[string]string{"batch": c.batch}}}
		if got := summary.Covers(pod, c.created, false); got != c.want {
			t.Errorf("%s is covered: %t, want %t", name, got, c.want)
		}
	}
}
