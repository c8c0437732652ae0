// Package describe tells the log's events as plain sentences. They hold users' text as it is, so the
// caller must escape a sentence before showing it.
package describe

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// Sentence says what happened to the entity that the event belongs to. An event with a Sentence method describes itself.
func Sentence(event events.Event) string {
	if teller, can := event.(interface{ Sentence() string }); can {
		return teller.Sentence()
	}
	for _, tell := range []func(events.Event) string{
		ofPod, ofPodFiles, ofNode, ofLaunch, ofValues, ofHost, ofDaemonSet, ofJob, ofCronJob, ofLog,
	} {
		if sentence := tell(event); sentence != "" {
			return sentence
		}
	}
	if _, receipt := event.(events.NothingChanged); receipt {
		return "Accepted a command that changed nothing"
	}
	return fmt.Sprintf("Recorded %s, an event that this build does not know", events.TypeOf(event))
}

func ofPod(event events.Event) string {
	switch e := event.(type) {
	case events.PodCreated:
		return "Created" + images(e.Pod)
	case events.PodUpdated:
		if len(e.Relabelled) > 0 {
			return "Relabelled " + LabelChanges(e.Relabelled)
		}
		return "Updated" + images(e.Pod)
	case events.SessionOpened:
		return opened(e) + sessionID(e.ID)
	case events.SessionClosed:
		return closed(e) + sessionID(e.ID)
	case events.PodWaiting:
		return because("Waiting for a node", e.Reason, e.Message)
	case events.NodeChosen:
		return fmt.Sprintf("Chose node %s for attempt %d", e.Claim.Node, e.Claim.Attempt)
	case events.Bound:
		return "Bound to node " + e.Node
	case events.StartAuthorized:
		return "Allowed to start its containers"
	case events.StepCompleted:
		return fmt.Sprintf("Completed the dispatch step %q", e.Step)
	case events.DispatchFailed:
		what := "Dispatch failed"
		if e.Step != "" {
			what += fmt.Sprintf(" at the step %q", e.Step)
		}
		return because(fmt.Sprintf("%s (%d in a row)", what, e.Failures), e.Message) + retrying(e.RetryAt)
	case events.StatusReported:
		return status(e.Status)
	case events.ImagePulled:
		return fmt.Sprintf("Pulled the image %s for %s in %s", e.Image, e.Container, time.Duration(e.Millis)*time.Millisecond)
	case events.CheckFailed:
		return checkFailed(e)
	case events.ContactLost:
		return because("Became Unknown, as its node is not ready", e.Reason, e.Message)
	case events.ContactRestored:
		return "Its node is ready again"
	case events.DeletionRequested:
		return fmt.Sprintf("Asked to stop within %ds and be deleted", e.GracePeriodSeconds)
	case events.LeaseLapsed:
		return "Its client stopped renewing its lease"
	case events.EvictionRequested:
		return because(fmt.Sprintf("Asked to stop within %ds and leave its node", e.GracePeriodSeconds), e.Message)
	case events.PodFinished:
		return because("Finished as "+string(e.Phase), e.Reason, e.Message)
	case events.AttemptEnded:
		if e.Message == "" { // The pod's end, just before it, has said why.
			return "Ended its last attempt"
		}
		return because("Ended its attempt, to move to a free node", e.Reason, e.Message) + retrying(e.RetryAt)
	case events.Unbound:
		return "Gave back node " + e.Node
	case events.PodDeleted:
		return "Deleted; its name is free"
	case events.PodExpired:
		return "Expired; its name is free"
	}
	return ""
}

func checkFailed(e events.CheckFailed) string {
	sentence := fmt.Sprintf("The %s of %s failed", e.Check, e.Container)
	if e.Count > 1 {
		sentence += fmt.Sprintf(" (%d times so far)", e.Count)
	}
	if e.Stops {
		sentence += ", so the container is stopped"
	}
	return sentence
}

func ofNode(event events.Event) string {
	switch e := event.(type) {
	case events.NodeRegistered:
		if e.Machine.IsHost() {
			return "Registered as a host"
		}
		return fmt.Sprintf("Registered, of type %s on the %s provider, from launch %s",
			Shape(e.Machine.Shape), e.Machine.Provider, e.Machine.Launch)
	case events.NodeJoined:
		return "Its agent joined with the key " + e.Key
	case events.ReadinessChanged:
		switch e.Ready {
		case corev1.ConditionTrue:
			return "Became ready"
		case corev1.ConditionFalse:
			return because("Reported that it is not ready", e.Reason, e.Message)
		default:
			return because("Fell silent", e.Reason, e.Message)
		}
	case events.SlotClaimed:
		return fmt.Sprintf("Granted its %s slot to pod %s/%s at epoch %d",
			e.Claim.Slot, e.Claim.Namespace, e.Claim.Pod, e.Claim.Epoch) + silenceLimit(e.PatienceSeconds)
	case events.SlotReleased:
		return fmt.Sprintf("Got its %s slot back at epoch %d", e.Slot, e.Epoch)
	case events.SlotCleared:
		return fmt.Sprintf("Cleared its %s slot of epoch %d", e.Slot, e.Epoch)
	case events.NodeEnding:
		return because("Began to terminate", e.Reason, e.Message)
	case events.NodeShuttingDown:
		return "Is shutting down, and is no longer billed"
	case events.NodeTerminated:
		return "Terminated; the provider confirmed it"
	}
	return ""
}

func ofLaunch(event events.Event) string {
	switch e := event.(type) {
	case events.LaunchRequested:
		return fmt.Sprintf("Ordered %s of type %s", cells(e.Count), Shape(e.Shape))
	case events.LaunchDelayed:
		return because("Delayed", e.Message) + retrying(e.RetryAt)
	case events.LaunchHalted:
		return "Stopped trying, with the outcome unknown; a listing will tell it from " + e.SettledAt.UTC().Format(time.RFC3339)
	case events.LaunchFilled:
		ids := make([]string, len(e.Machines))
		for i, machine := range e.Machines {
			ids[i] = machine.ID
		}
		return because("Got "+cells(len(ids)), strings.Join(ids, ", "))
	case events.LaunchClosed:
		return because("Closed", e.Reason, e.Message)
	}
	return ""
}

func ofValues(event events.Event) string {
	switch e := event.(type) {
	case events.ValuesApplied:
		if len(e.Keys) == 0 {
			return "Applied, with no keys"
		}
		return "Applied, with the keys " + strings.Join(e.Keys, ", ")
	case events.ValuesDeleted:
		return "Deleted"
	case events.ValuesErased:
		return "Erased its earlier values"
	}
	return ""
}

// Shape names an instance type, and on a cloud its market and zone.
func Shape(s events.Shape) string {
	if s.Zone == "" {
		return s.InstanceType
	}
	return fmt.Sprintf("%s (%s in %s)", s.InstanceType, s.Market.Name(), s.Zone)
}

func images(pod *corev1.Pod) string {
	if pod == nil {
		return ""
	}
	var names []string
	for _, container := range pod.Spec.Containers {
		if !slices.Contains(names, container.Image) {
			names = append(names, container.Image)
		}
	}
	for _, container := range pod.Spec.EphemeralContainers {
		names = append(names, container.Image+" for debugging")
	}
	return " to run " + strings.Join(names, ", ")
}

func status(pod corev1.PodStatus) string {
	var states []string
	for _, container := range podspec.AllStatuses(pod) {
		state := container.Name + " " + ContainerState(container.State)
		if container.RestartCount > 0 {
			state += fmt.Sprintf(" after restart %d", container.RestartCount)
		}
		states = append(states, state)
	}
	return because("Reported "+string(pod.Phase), strings.Join(states, ", "))
}

// ContainerState goes after a container's name, as in "exited with code 1".
func ContainerState(state corev1.ContainerState) string {
	switch {
	case state.Running != nil:
		return "is running"
	case state.Terminated != nil:
		return fmt.Sprintf("exited with code %d", state.Terminated.ExitCode) + aside(state.Terminated.Reason)
	case state.Waiting != nil:
		return "is waiting" + aside(because(state.Waiting.Reason, state.Waiting.Message))
	}
	return "is waiting"
}

func because(what string, details ...string) string {
	return strings.Join(slices.DeleteFunc(append([]string{what}, details...), func(part string) bool { return part == "" }), ": ")
}

func aside(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

func retrying(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return "; will try again at " + at.UTC().Format(time.RFC3339)
}

func silenceLimit(seconds *int64) string {
	switch {
	case seconds == nil:
		return ""
	case *seconds == 0:
		return "; silence never ends it"
	}
	return fmt.Sprintf("; %ds of silence ends it", *seconds)
}

func cells(count int) string {
	if count == 1 {
		return "1 cell"
	}
	return fmt.Sprintf("%d cells", count)
}
