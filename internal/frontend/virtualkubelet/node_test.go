package virtualkubelet

import (
	"errors"
	"log/slog"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

func TestAnAbsentControllerHasAConditionOfItsOwn(t *testing.T) {
	n := &node{log: slog.New(slog.DiscardHandler), object: &corev1.Node{}}
	for want, ping := range map[corev1.ConditionStatus]error{corev1.ConditionFalse: nil, corev1.ConditionTrue: errors.New("no answer")} {
		status := n.with(ping).Status
		for _, kind := range []corev1.NodeConditionType{"cellactor/ControllerUnreachable", corev1.NodeNetworkUnavailable} {
			if got := podspec.NodeCondition(status, kind).Status; got != want {
				t.Errorf("after the ping gave %v, %s is %q", ping, kind, got)
			}
		}
	}
}
