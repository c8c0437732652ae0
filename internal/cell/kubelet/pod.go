package kubelet

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Pod is all that a pod's status derives from.
type Pod struct {
	Policy corev1.RestartPolicy
	// Address is empty until the pod has a sandbox.
	Address    string
	Stopped    bool
	Containers []corev1.ContainerStatus
}

// Phase is Running from when every container has started once, until none runs
// or will run again.
func (p Pod) Phase() corev1.PodPhase {
	live, failed := false, false
	for _, c := range p.Containers {
		switch ended := c.State.Terminated; {
		case ended != nil:
			live = live || !p.Stopped && Restarts(p.Policy, ended.ExitCode)
			failed = failed || ended.ExitCode != 0
		case c.State.Running == nil && c.LastTerminationState.Terminated == nil:
			return corev1.PodPending
		default:
			live = true
		}
	}
	switch {
	case live:
		return corev1.PodRunning
	case failed:
		return corev1.PodFailed
	default:
		return corev1.PodSucceeded
	}
}

// Status gives the status that follows previous, whose times it keeps for
// whatever has not changed.
func (p Pod) Status(previous corev1.PodStatus, now time.Time) corev1.PodStatus {
	status := corev1.PodStatus{Phase: p.Phase(), StartTime: previous.StartTime, ContainerStatuses: p.Containers}
	if status.StartTime == nil {
		status.StartTime = new(metav1.NewTime(now))
	}
	if p.Address != "" {
		status.PodIP, status.PodIPs = p.Address, []corev1.PodIP{{IP: p.Address}}
	}
	status.Conditions = p.conditions(status.Phase)
	for i := range status.Conditions {
		condition := &status.Conditions[i]
		condition.LastTransitionTime = metav1.NewTime(now)
		for _, old := range previous.Conditions {
			if old.Type == condition.Type && old.Status == condition.Status {
				condition.LastTransitionTime = old.LastTransitionTime
			}
		}
	}
	return status
}

func (p Pod) conditions(phase corev1.PodPhase) []corev1.PodCondition {
	var unready []string
	for _, c := range p.Containers {
		if !c.Ready {
			unready = append(unready, c.Name)
		}
	}
	ready := condition(corev1.PodReady, len(unready) == 0)
	switch {
	case phase == corev1.PodSucceeded:
		ready.Reason = "PodCompleted"
	case phase == corev1.PodFailed:
		ready.Reason = "PodFailed"
	case len(unready) > 0:
		ready.Reason, ready.Message = "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", unready)
	}
	containersReady := ready
	containersReady.Type = corev1.ContainersReady
	over := phase == corev1.PodSucceeded || phase == corev1.PodFailed
	return []corev1.PodCondition{
		condition(corev1.PodReadyToStartContainers, p.Address != "" && !over),
		condition(corev1.PodInitialized, true),
		ready,
		containersReady,
		condition(corev1.PodScheduled, true),
	}
}

func condition(kind corev1.PodConditionType, holds bool) corev1.PodCondition {
	if holds {
		return corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue}
	}
	return corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse}
}
