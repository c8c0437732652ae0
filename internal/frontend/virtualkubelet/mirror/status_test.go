package mirror

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

func TestLoopbackOnlyComesAndGoesWithTheCell(t *testing.T) {
	f := Facts{Pod: &corev1.Pod{}}
	alone := corev1.PodCondition{Type: kubelet.LoopbackOnly, Status: corev1.ConditionTrue, Message: "no pasta"}
	for _, own := range []corev1.PodStatus{{Conditions: []corev1.PodCondition{alone}}, {}} {
		f.Pod.Status = *f.write(own, newMark(held, "", "")).Status
		got, want := podspec.Condition(f.Pod.Status, alone.Type), podspec.Condition(own, alone.Type)
		if got.Status != want.Status || got.Message != want.Message {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
