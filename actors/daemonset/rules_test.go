package daemonset

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

var setKey = events.DaemonSetKey("default", "logs")

// setWith gives a set for the nodes in rack a, of whose pods one may be unavailable.
func setWith(image string, generation int64) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "logs", UID: "set-1", Generation: generation}}
	set.Spec.Template.Spec = corev1.PodSpec{NodeSelector: map[string]string{"rack": "a"}, Containers: []corev1.Container{{Image: image}}}
	set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromInt32(1))}
	return set
}

func appliedOf(set *appsv1.DaemonSet) events.DaemonSetApplied {
	return events.DaemonSetApplied{DaemonSet: set, Revision: revisionOf(set.Spec.Template)}
}

func TestDaemonSet(t *testing.T) {
	apply := func(set *appsv1.DaemonSet) protocol.ApplyDaemonSet {
		return protocol.ApplyDaemonSet{DaemonSet: set, UID: "set-1"}
	}
	applied := rulestest.History{appliedOf(setWith("v1", 1))}
	deleting := applied.And(events.DaemonSetDeletionRequested{})
	slower, reselected := setWith("v1", 2), setWith("v1", 0)
	slower.Spec.MinReadySeconds = 5
	reselected.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "other"}}
	status := appsv1.DaemonSetStatus{NumberReady: 1}
	rulestest.Run(t, Rules{}, setKey, rulestest.Cases{
		"a new set is at its first generation": {When: apply(setWith("v1", 0)), Then: applied, Owes: rulestest.Owed{}},
		"the same manifest changes nothing":    {Given: applied, When: apply(setWith("v1", 0))},
		"a new template is a new revision": {
			Given: applied, When: apply(setWith("v2", 0)), Then: rulestest.History{appliedOf(setWith("v2", 2))},
		},
		"the same template keeps its revision, whatever build computed it": {
			Given: rulestest.History{events.DaemonSetApplied{DaemonSet: setWith("v1", 1), Revision: "old"}}, When: apply(slower),
			Then: rulestest.History{events.DaemonSetApplied{DaemonSet: slower, Revision: "old"}},
		},
		"the selector cannot change": {
			Given: applied, When: apply(reselected), Refused: commands.Invalid, Because: "spec.selector",
		},
		"a new status is recorded": {
			Given: applied, When: counted{about{setKey, 1}, status}, Then: rulestest.History{events.DaemonSetCounted{Status: status}},
		},
		"the same status is not recorded again": {
			Given: applied.And(events.DaemonSetCounted{Status: status}), When: counted{about{setKey, 1}, status},
		},
		"the status of an earlier manifest is ignored": {Given: applied.And(appliedOf(slower)), When: counted{about{setKey, 1}, status}},
		"a deletion is requested": {
			Given: applied, When: protocol.DeleteDaemonSet{}, Then: rulestest.History{events.DaemonSetDeletionRequested{}},
		},
		"a deletion for another UID is refused": {
			Given: applied, When: protocol.DeleteDaemonSet{UID: "set-0"}, Refused: commands.Conflict,
		},
		"a terminating set keeps its name": {Given: deleting, When: apply(setWith("v2", 0)), Refused: commands.Unavailable},
		"a set is deleted once its pods are gone": {
			Given: deleting, When: emptied{about{setKey, 1}}, Then: rulestest.History{events.DaemonSetDeleted{}},
		},
		"a deleted set's name starts afresh": {
			Given: deleting.And(events.DaemonSetDeleted{}), When: apply(setWith("v1", 0)), Then: applied,
		},
	})
}
