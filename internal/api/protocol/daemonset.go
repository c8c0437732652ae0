package protocol

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// ApplyDaemonSet brings an admitted set, whose template has a pod's defaults. UID
// is used if that creates it.
type ApplyDaemonSet struct {
	DaemonSet *appsv1.DaemonSet
	UID       string
}

// DeleteDaemonSet asks for a set's deletion. UID, if set, must match.
type DeleteDaemonSet struct {
	Key events.Key
	UID string
}

// CreateDaemonPod brings the pod of a DaemonSet, with the one claim that it will make.
type CreateDaemonPod struct {
	Pod    *corev1.Pod
	Daemon events.Daemon
	Offer  Offer
}

func (m ApplyDaemonSet) To() reactor.Address {
	return events.DaemonSetKey(m.DaemonSet.Namespace, m.DaemonSet.Name)
}
func (m DeleteDaemonSet) To() reactor.Address { return m.Key }
func (m CreateDaemonPod) To() reactor.Address { return events.PodKey(m.Pod.Namespace, m.Pod.Name) }
