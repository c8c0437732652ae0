package sim

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/cellactor/cellactor/events"
)

// A transcript is only put into words if somebody reads it.
type transcript []line

type line struct {
	at   time.Duration
	who  string
	text func() string
}

func (t transcript) String() string {
	var out strings.Builder
	for _, l := range t {
		fmt.Fprintf(&out, "%8.3fs  %-10s  %s\n", l.at.Seconds(), l.who, l.text())
	}
	return out.String()
}

func (w *world) note(who, format string, args ...any) {
	w.transcript = append(w.transcript, line{w.now.Sub(epoch), who, func() string { return fmt.Sprintf(format, args...) }})
}

func (w *world) noteCommit(commit events.Commit) {
	who := commit.Name
	switch commit.Kind {
	case events.KindPod:
		if uuid.Validate(commit.UID) != nil { // The pod of a Job has a UID that says nothing.
			who = cmp.Or(commit.UID, who)
		}
	case events.KindLaunch, events.KindToken, events.KindCluster, events.KindDeletion:
		who = string(commit.Kind)
	}
	w.transcript = append(w.transcript, line{w.now.Sub(epoch), who, func() string {
		texts := make([]string, len(commit.Events))
		for i, event := range commit.Events {
			texts[i] = strings.TrimSpace(gist(event) + " " + detail(event))
		}
		return strings.Join(texts, ", ")
	}})
}

// gist is an event's type and reason, and whether a retry follows.
func gist(event events.Event) string {
	var reason string
	var retryAt time.Time
	switch e := event.(type) {
	case events.PodWaiting:
		reason = e.Reason
	case events.DispatchFailed:
		retryAt = e.RetryAt
	case events.ContactLost:
		reason = e.Reason
	case events.PodFinished:
		reason = e.Reason
	case events.AttemptEnded:
		reason, retryAt = e.Reason, e.RetryAt
	case events.NodeEnding:
		reason = e.Reason
	case events.LaunchClosed:
		reason = e.Reason
	case events.JobJudged:
		reason = e.Reason
	case events.TryEnded:
		reason, retryAt = string(e.Outcome), e.RetryAt
	case events.RunsSkipped:
		reason = e.Reason
	case events.SessionClosed:
		reason = string(e.Reason)
	}
	text := strings.TrimSpace(events.TypeOf(event) + " " + reason)
	if !retryAt.IsZero() {
		text += " retry"
	}
	return text
}

func detail(event events.Event) string {
	switch e := event.(type) {
	case events.PodCreated:
		if e.Daemon != nil {
			return fmt.Sprintf("for %s, with %s", e.Daemon.Set, e.Pod.Spec.Containers[0].Image)
		}
		return string(e.Pod.Spec.RestartPolicy)
	case events.DaemonSetCounted:
		s := e.Status
		return fmt.Sprintf("desired %d, current %d, ready %d, updated %d, misscheduled %d",
			s.DesiredNumberScheduled, s.CurrentNumberScheduled, s.NumberReady, s.UpdatedNumberScheduled, s.NumberMisscheduled)
	case events.TriesPlanned:
		return fmt.Sprint(e.Tries)
	case events.TryEnded:
		return e.Pod
	case events.RunStarted:
		return e.Job
	case events.NodeChosen:
		return fmt.Sprintf("%s@%d", e.Claim.Node, e.Claim.Epoch)
	case events.StepCompleted:
		return e.Step
	case events.DispatchFailed:
		return strings.TrimSpace(fmt.Sprintf("#%d %s", e.Failures, e.Step)) + " (" + e.Message + ")"
	case events.StatusReported:
		c := e.Status.ContainerStatuses[0]
		if c.State.Waiting != nil {
			return string(e.Status.Phase) + " " + c.State.Waiting.Reason
		}
		if c.RestartCount > 0 {
			return fmt.Sprintf("%s, restart %d", e.Status.Phase, c.RestartCount)
		}
		return string(e.Status.Phase)
	case events.PodFinished:
		return "-> " + string(e.Phase)
	case events.ReadinessChanged:
		return strings.TrimSpace(string(e.Ready) + " " + e.Reason)
	case events.SlotClaimed:
		return fmt.Sprintf("by %s@%d", e.Claim.UID, e.Claim.Epoch)
	case events.LaunchRequested:
		return strings.Join(strings.Fields(fmt.Sprintln(e.Count, e.Shape.InstanceType, e.Shape.Market, e.Shape.Zone)), " ")
	case events.LaunchFilled:
		names := make([]string, len(e.Machines))
		for i, m := range e.Machines {
			names[i] = m.ID
		}
		return strings.Join(names, " ")
	}
	return ""
}
