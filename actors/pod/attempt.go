package pod

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod/dispatch"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// These are the decisions of an attempt that goes well. Decide makes sure that a command is about the current
// attempt, except for answered and released, which check that themselves.

func (s State) answered(c answered) events.List {
	if c.ask.UID != s.UID() || c.ask.Attempt != s.wants() {
		return nil
	}
	switch answer := c.answer; {
	case answer.Offer.Node != "":
		return events.List{choose(s.Pod, s.wants(), answer.Offer)}
	case answer.Waiting != s.Waiting:
		return events.List{answer.Waiting}
	}
	return nil
}

func choose(pod *corev1.Pod, attempt int, offer protocol.Offer) events.NodeChosen {
	claim := events.Claim{
		Namespace: pod.Namespace, Pod: pod.Name, UID: string(pod.UID), Attempt: attempt, Node: offer.Node, Slot: offer.Slot, Epoch: offer.Epoch,
	}
	return events.NodeChosen{
		Claim: claim, Host: offer.Host, HourlyPrice: offer.HourlyPrice, BootMillis: offer.BootMillis, Quotas: offer.Quotas, Usage: offer.Usage,
		Burstable: offer.Burstable,
	}
}

func (r Rules) bind(s State, now time.Time) events.List {
	if s.Attempt.bound() {
		return nil
	}
	steps := r.steps(s)
	return authorizeBefore(steps, events.Bound{Node: s.Attempt.Claim.Node, Steps: steps, StartDeadline: now.Add(r.StartDeadline).UTC()})
}

// authorizeBefore adds the authorization to the commit that makes the start
// the next step, so that the start is never sent unrecorded.
func authorizeBefore(remaining []string, fact events.Event) events.List {
	if len(remaining) > 0 && remaining[0] == dispatch.Start {
		return events.List{fact, events.StartAuthorized{}}
	}
	return events.List{fact}
}

func (s State) stepEnded(c stepEnded, now time.Time) events.List {
	switch {
	case !s.Attempt.at(c.step) || s.stopping() != nil:
		return nil
	case c.err == nil:
		return authorizeBefore(s.Attempt.Steps[1:], events.StepCompleted{Step: c.step})
	case c.failures != s.Retries.Failures:
		return nil // This failure has been counted.
	case fault.ClassOf(c.err) == fault.Reclaimed:
		return s.interrupt(c.err.Error())
	}
	return s.dispatchFailed(c.step, c.err, now)
}

func (s State) report(c protocol.Report, now time.Time) events.List {
	if c.Revision <= s.Attempt.StatusRevision {
		return nil
	}
	if s.kept() {
		return s.reportWhileKept(c)
	}
	var facts events.List
	if s.Attempt.at(dispatch.Start) { // The report overtook the answer to the start.
		facts = append(facts, events.StepCompleted{Step: dispatch.Start})
	}
	status := c.Status
	over := podspec.IsFinal(status.Phase)
	// A status that has a reason of its own, such as a deadline that passed, would have ended the pod anyway.
	stopped := over && status.Reason == "" && !c.Notes.EndedFirst
	interrupted := stopped && c.Notice != ""
	evicted := stopped && s.Attempt.Eviction != nil && s.Deletion == nil
	if interrupted || evicted {
		status.Phase = corev1.PodFailed // Its containers may well have answered TERM with 0.
	}
	news := c.Notes.Since(s.Attempt.Notes)
	for _, pull := range news.Pulls {
		facts = append(facts, pull)
	}
	for _, failure := range news.Failures {
		facts = append(facts, failure)
	}
	if news.Blocked.Total() > 0 {
		facts = append(facts, news.Blocked)
	}
	facts = append(facts, s.emptyCaches(c.Notes.Results)...)
	facts = append(facts, s.newArtifacts(c.Notes.Results)...)
	facts = append(facts, events.StatusReported{Revision: c.Revision, Status: status})
	switch {
	case interrupted:
		return append(facts, s.interrupt(c.Notice)...)
	case evicted:
		return append(facts, s.evicted(now)...)
	case over && status.Reason == reasonEvicted && s.wouldBeReplaced() && s.Attempt.Status.Phase != corev1.PodRunning:
		return append(facts, s.tryToStartLater(reasonEvicted, status.Message, now)...)
	case over && status.Reason == reasonInputUnavailable && s.Pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && s.Deletion == nil:
		return append(facts, s.giveUp(reasonInputUnavailable, status.Message, now)...)
	case over:
		end := s.outcome(status, facts)
		return slices.Concat(facts, s.newCaches(c.Notes.Results, end), events.List{end, s.keepOrEnd(c, end, now)})
	}
	return facts
}

func (s State) released(c released) events.List {
	switch {
	case !s.Attempt.Holds() || s.Attempt.Claim != c.claim:
		return nil
	case s.Deletion != nil && !s.awaitsCount():
		return append(s.closeSessions(), events.Unbound{Node: c.claim.Node}, events.PodDeleted{})
	}
	return append(s.closeSessions(), events.Unbound{Node: c.claim.Node})
}
