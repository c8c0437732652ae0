package pod

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// With cellactor/keep-on-failure, a pod gets its final phase and its attempt goes on, so that a user can look into the cell.

type keepOver struct{ about }

// kept reports whether the pod has failed, and holds on to its cell.
func (s State) kept() bool { return s.Final != nil && s.Attempt.active() }

// keepOrEnd follows the end that the node has reported.
func (s State) keepOrEnd(c protocol.Report, end events.PodFinished, now time.Time) events.Event {
	keep := s.options().KeepOnFailure
	// A node evicts a pod to get its disk space back.
	mustLeave := s.stopping() != nil || c.Notice != "" || end.Reason == reasonEvicted
	if keep == 0 || end.Phase != corev1.PodFailed || mustLeave || !slices.ContainsFunc(podspec.Statuses(c.Status), hasFiles) {
		return events.AttemptEnded{Reason: reasonFinished}
	}
	return events.CellKept{Until: now.Add(keep).UTC()}
}

// hasFiles is false for a container that the pod never got to, even if it is shown as ended.
func hasFiles(c corev1.ContainerStatus) bool {
	return podspec.HasStarted(c) && (c.State.Terminated == nil || c.State.Terminated.Reason != podspec.ReasonUnknown)
}

func (r Rules) keep(s State) []entity.Effect {
	over := entity.Effect{ID: s.effectID("keep"), NotBefore: s.Attempt.KeptUntil, Then: entity.OnSuccess(keepOver{about{s.Attempt.Claim}})}
	return append(r.update(s), over)
}

func endKeep(why string) events.List {
	return events.List{events.KeepEnded{Message: why}, events.AttemptEnded{Reason: reasonFinished}}
}

// reportWhileKept takes only what the ephemeral containers do, since the pod's own outcome is final.
func (s State) reportWhileKept(c protocol.Report) events.List {
	status := s.Attempt.Status
	if equality.Semantic.DeepEqual(status.EphemeralContainerStatuses, c.Status.EphemeralContainerStatuses) {
		return nil
	}
	status.EphemeralContainerStatuses = c.Status.EphemeralContainerStatuses
	return events.List{events.StatusReported{Revision: c.Revision, Status: status}}
}
