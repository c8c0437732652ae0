package pod

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

const reasonRestored = "Restored"

// reconcile is for a pod whose history comes from a backup, and so may lack its end.
func (s State) reconcile(c protocol.Reconcile) events.List {
	const lost = "the log was restored from a backup, and no agent accounts for the pod"
	switch a := s.Attempt; {
	case c.UID != s.UID() || s.Final != nil || a.Holds() && a.Claim != c.Claim:
		return nil
	case c.Confirmed && a.active():
		return s.dispatchedMeanwhile()
	case s.Pod.Spec.RestartPolicy == corev1.RestartPolicyNever: // Even one that was waiting may have run since.
		return s.fail(reasonOutcomeUnknown, lost+"; the outcome is unknown, and a pod with restartPolicy Never is not run twice")
	case a.active():
		return s.move(reasonRestored, lost)
	}
	return nil
}

// dispatchedMeanwhile records the remaining steps as completed, since the agent could not have the pod otherwise.
func (s State) dispatchedMeanwhile() (facts events.List) {
	for i, step := range s.Attempt.Steps {
		facts = append(facts, authorizeBefore(s.Attempt.Steps[i+1:], events.StepCompleted{Step: step})...)
	}
	return facts
}
