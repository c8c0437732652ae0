// Package view is the read model: entities as Kubernetes objects and as state
// messages, and a store that answers queries.
package view

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/podspec"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/shell"
)

const reasonQuarantined = "Quarantined"

// Pod gives a pod that has been created as a v1 Pod. The result shares memory
// with the state, and must not be changed.
func Pod(fold shell.Fold[pod.State]) corev1.Pod {
	s := fold.State
	object := *s.Pod
	object.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	object.ResourceVersion = strconv.FormatUint(fold.Seq, 10)
	object.CreationTimestamp = metav1.NewTime(s.CreatedAt)
	if s.Deletion != nil {
		object.DeletionTimestamp = new(metav1.NewTime(s.Deletion.Deadline()))
		object.DeletionGracePeriodSeconds = &s.Deletion.GracePeriodSeconds
	}
	object.Spec.NodeName, object.Status = nodeOf(s), statusOfContainers(fold)
	if !s.StartTime.IsZero() {
		object.Status.StartTime = new(metav1.NewTime(s.StartTime))
	}
	object.Status.QOSClass, object.Status.Conditions = podspec.QOS(s.Pod), podConditions(fold, object.Status)
	return object
}

func nodeOf(s pod.State) string {
	if onCell(s) {
		return s.Attempt.Claim.Node
	}
	return s.Pod.Spec.NodeName
}

// onCell reports whether the latest attempt speaks for the pod: it is under
// way, or the pod ended in it.
func onCell(s pod.State) bool { return s.Attempt.Holds() || s.Attempt.WasLast }

// statusOfContainers is all of a status that a state message needs.
func statusOfContainers(fold shell.Fold[pod.State]) corev1.PodStatus {
	s := fold.State
	var status corev1.PodStatus
	if onCell(s) {
		status = s.Attempt.Status
	}
	status.Phase = s.Phase()
	status.Reason, status.Message = podReason(fold)
	status.InitContainerStatuses = containerStatuses(s, s.Pod.Spec.InitContainers, status.InitContainerStatuses)
	status.ContainerStatuses = containerStatuses(s, s.Pod.Spec.Containers, status.ContainerStatuses)
	return status
}

// podReason explains the pod's stage, as far as its containers do not.
func podReason(fold shell.Fold[pod.State]) (reason, message string) {
	switch s, a := fold.State, fold.State.Attempt; {
	case fold.Quarantine != "":
		return reasonQuarantined, fold.Quarantine
	case s.Final != nil:
		return s.Final.Reason, s.Final.Message
	case s.Waiting.Reason != "" && s.Waiting.Reason != protocol.ReasonWaitingForCell:
		return s.Waiting.Reason, s.Waiting.Message
	case a.Ended != nil && !a.Ended.RetryAt.IsZero():
		return a.Ended.Reason, fmt.Sprintf("%s; the next attempt is at %s", a.Ended.Message, a.Ended.RetryAt.Format(time.RFC3339))
	case a.Ended != nil:
		return a.Ended.Reason, a.Ended.Message + "; moving to a free node"
	case !a.Holds():
		return protocol.ReasonWaitingForCell, "a cell is being started for the pod"
	case a.Contact != nil:
		return a.Contact.Reason, a.Contact.Message
	case a.Eviction != nil:
		return "Evicting", a.Eviction.Message
	case a.Failure != nil:
		return "DispatchRetrying", fmt.Sprintf("attempt %d of the step %s failed: %s; the next try is at %s",
			a.Failure.Failures, a.Failure.Step, a.Failure.Message, a.Failure.RetryAt.Format(time.RFC3339))
	}
	return "", ""
}

// containerStatuses fills in what the agent has not said, or cannot know.
func containerStatuses(s pod.State, specs []corev1.Container, reported []corev1.ContainerStatus) []corev1.ContainerStatus {
	reason := "ContainerCreating"
	if len(s.Pod.Spec.InitContainers) > 0 {
		reason = "PodInitializing"
	}
	var statuses []corev1.ContainerStatus
	for _, spec := range specs {
		named := func(c corev1.ContainerStatus) bool { return c.Name == spec.Name }
		status := corev1.ContainerStatus{
			Name: spec.Name, Image: spec.Image, Started: new(false),
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}},
		}
		if at := slices.IndexFunc(reported, named); at >= 0 {
			status = reported[at]
		}
		if at := slices.IndexFunc(s.Earlier, named); at >= 0 && status.LastTerminationState.Terminated == nil {
			status.LastTerminationState = s.Earlier[at].LastTerminationState
			status.RestartCount = max(status.RestartCount, s.Earlier[at].RestartCount)
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func podConditions(fold shell.Fold[pod.State], status corev1.PodStatus) []corev1.PodCondition {
	s, changed := fold.State, metav1.NewTime(fold.Time)
	conditions := slices.Clone(status.Conditions)
	if !slices.ContainsFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }) {
		conditions = append(conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: changed})
	}
	for i, c := range conditions {
		// The agent's last word does not hold once it is silent, or the attempt is over.
		if (c.Type == corev1.PodReady || c.Type == corev1.ContainersReady) && c.Status == corev1.ConditionTrue && status.Phase != corev1.PodRunning {
			conditions[i] = corev1.PodCondition{Type: c.Type, Status: corev1.ConditionFalse, Reason: status.Reason, LastTransitionTime: changed}
		}
	}
	scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: status.Reason, LastTransitionTime: changed}
	if onCell(s) && !s.Attempt.BoundAt.IsZero() {
		scheduled = corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(s.Attempt.BoundAt)}
	}
	conditions = slices.DeleteFunc(conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled || c.Type == commands.StageCondition || c.Type == commands.ExpiredCondition
	})
	if s.Expired {
		conditions = append(conditions, corev1.PodCondition{Type: commands.ExpiredCondition, Status: corev1.ConditionTrue, LastTransitionTime: changed})
	}
	return append(conditions, scheduled,
		corev1.PodCondition{Type: commands.StageCondition, Status: corev1.ConditionTrue, Reason: string(s.Stage())})
}

// PodState gives the state message of a pod that has been created.
func PodState(fold shell.Fold[pod.State]) commands.PodState {
	s, status := fold.State, statusOfContainers(fold)
	state := commands.PodState{
		Namespace: s.Pod.Namespace, Name: s.Pod.Name, UID: s.UID(),
		Phase: status.Phase, Stage: s.Stage(), Reason: status.Reason, Message: status.Message,
		Node: nodeOf(s), Ready: s.Ready(), Expired: s.Expired, Seq: fold.Seq, Time: fold.Time,
	}
	specs := podspec.Containers(s.Pod)
	for i, c := range podspec.Statuses(status) {
		state.Restarts += c.RestartCount
		switch waiting, ended := c.State.Waiting, c.State.Terminated; {
		case ended != nil:
			if state.ExitCodes == nil {
				state.ExitCodes, state.ExitReasons = map[string]int32{}, map[string]string{}
			}
			state.ExitCodes[c.Name], state.ExitReasons[c.Name] = ended.ExitCode, ended.Reason
			// A finished pod's reason is that of the first container that it is like.
			if state.Reason == "" && fold.State.Final != nil && !podspec.IsSidecar(specs[i]) && (ended.ExitCode == 0) == (status.Phase == corev1.PodSucceeded) {
				state.Reason = ended.Reason
			}
		case waiting != nil && state.Reason == "":
			state.Reason, state.Message = waiting.Reason, waiting.Message
		}
	}
	return state
}
