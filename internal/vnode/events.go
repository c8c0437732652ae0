package vnode

import (
	"context"
	"hash/crc32"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history"
	"github.com/cellactor/cellactor/internal/vnode/twin"
)

// A recorder writes pods' events. One broadcaster writes one at a time, and drops what
// comes while 1,000 wait, so a burst of pods needs many. Each pod keeps to one, for its order.
type recorder [32]record.EventRecorder

func newRecorder(ctx context.Context, api kubernetes.Interface, node string) (r recorder) {
	for i := range r {
		broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
			// A limit for each reason, so that a crash loop does not drown out a move.
			SpamKeyFunc: func(event *corev1.Event) string { return string(event.InvolvedObject.UID) + event.Reason },
		}))
		broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: api.CoreV1().Events("")})
		r[i] = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "cellactor", Host: node})
	}
	return r
}

func (r *recorder) Event(pod *corev1.Pod, severity, reason, message string) {
	r[crc32.ChecksumIEEE([]byte(pod.UID))%uint32(len(r))].Event(pod, severity, reason, message)
}

// narrate tells a step that has been taken as the pod's events.
func (s *shift) narrate(pod *corev1.Pod, step twin.Step) {
	for _, commit := range step.Told {
		for i, event := range commit.Events {
			if severity := severityOf(event); severity != "" && !isPartingReport(commit.Events[i:]) {
				s.recorder.Event(pod, severity, events.TypeOf(event), s.Owner.Plain(history.Sentence(event)))
			}
		}
	}
	if step.Warning && step.Status != nil {
		s.recorder.Event(pod, corev1.EventTypeWarning, step.Status.Reason, step.Status.Message)
	}
	for _, change := range step.Unheeded {
		s.recorder.Event(pod, corev1.EventTypeWarning, "NoEffect", change)
	}
}

// severityOf is empty for an event that says nothing to the pod's owner.
func severityOf(event events.Event) string {
	troubled := false
	switch e := event.(type) {
	case events.PodCreated, events.PodUpdated, events.NodeChosen, events.Bound, events.StepCompleted, events.StatusReported,
		events.ContactRestored, events.DeletionRequested, events.Unbound:
	case events.DispatchFailed, events.ContactLost, events.EvictionRequested:
		troubled = true
	case events.PodWaiting:
		troubled = e.Reason != "WaitingForCell"
	case events.PodFinished:
		troubled = e.Phase == corev1.PodFailed
	case events.AttemptEnded:
		if troubled = e.Message != ""; !troubled {
			return ""
		}
	default:
		return ""
	}
	if troubled {
		return corev1.EventTypeWarning
	}
	return corev1.EventTypeNormal
}

// isPartingReport reports whether the events begin with the end of the containers of a pod that moves on.
func isPartingReport(rest events.List) bool {
	if len(rest) < 2 {
		return false
	}
	_, reported := rest[0].(events.StatusReported)
	_, moves := rest[1].(events.AttemptEnded)
	return reported && moves
}
