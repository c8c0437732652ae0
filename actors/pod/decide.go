package pod

import (
	"cmp"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/ceiling"
	"github.com/cellactor/cellactor/internal/kube/manifest"
	"github.com/cellactor/cellactor/internal/kube/netrules"
)

// Decide gives the events that a command leads to, or a refusal.
func (r Rules) Decide(s State, command reactor.Message, now time.Time) (entity.Decision, error) {
	decision, err := r.decision(s, command, now)
	decision.Events = r.heedCeiling(s, decision.Events)
	decision.Events = s.accountForArtifacts(decision.Events)
	return decision, err
}

func (r Rules) decision(s State, command reactor.Message, now time.Time) (entity.Decision, error) {
	switch c := command.(type) {
	case protocol.CreatePod:
		return s.create(c)
	case protocol.CreateDaemonPod:
		facts := events.List{events.PodCreated{Pod: c.Pod, Daemon: &c.Daemon}, choose(c.Pod, 1, c.Offer)}
		return entity.Decision{UID: string(c.Pod.UID), Events: facts}, s.mayCreate(c.Pod)
	case protocol.TendPod:
		return s.tend(c, now)
	case protocol.AwaitRelease:
		return s.awaitRelease(c.Claim)
	case protocol.Vacate:
		return s.vacate(c, now)
	}
	facts, err := r.decide(s, command, now)
	return entity.Decision{UID: s.UID(), Events: facts}, err
}

func (r Rules) decide(s State, command reactor.Message, now time.Time) (events.List, error) {
	switch c := command.(type) {
	case protocol.UpdatePod:
		return s.update(c)
	case protocol.DeletePod:
		return s.delete(c, now)
	case protocol.DebugPod:
		return s.debug(c)
	case inputsAnswered:
		return s.inputsAnswered(c), nil
	case cachesAnswered:
		return s.during(c.claim, func() events.List { return s.cachesAnswered(c) })
	case cacheAnswered:
		return s.cacheAnswered(c), nil
	case leaseAnswered:
		return s.leaseAnswered(c, now)
	case keepOver:
		return s.during(c.claim, func() events.List { return endKeep("its time is up") })
	case protocol.OpenSession:
		return s.openSession(c)
	case sessionAnswered:
		return s.sessionAnswered(c), nil
	case protocol.Reconcile:
		return s.reconcile(c), nil
	case answered:
		return s.answered(c), nil
	case protocol.Report:
		if s.Attempt.active() && s.Attempt.Claim == c.Claim && !s.Attempt.Authorized {
			return nil, errBehind
		}
		return s.during(c.Claim, func() events.List { return s.report(c, now) })
	case protocol.NodeReadiness:
		return s.during(c.Claim, func() events.List { return s.nodeReadiness(c, now) })
	case protocol.Evict:
		return s.during(c.Claim, func() events.List { return s.evict(c, now) })
	case protocol.Missing:
		return s.during(c.Claim, func() events.List { return s.missing(c, now) })
	case shareAnswered:
		return s.during(c.claim, func() events.List { return s.shareAnswered(c) })
	case granted:
		return s.during(c.claim, func() events.List { return r.bind(s, now) })
	case refused:
		return s.during(c.claim, func() events.List { return s.refused(c) })
	case stepEnded:
		return s.during(c.claim, func() events.List { return s.stepEnded(c, now) })
	case startOverdue:
		return s.during(c.claim, func() events.List { return s.startOverdue(c, now) })
	case guestOverdue:
		return s.during(c.claim, s.guestOverdue)
	case stopped:
		return s.during(c.claim, func() events.List { return s.stopped(c, now) })
	case expired:
		return s.expire(c), nil
	case counted:
		return s.counted(c), nil
	case released:
		return s.released(c), nil
	}
	return nil, fmt.Errorf("a pod does not take %T", command)
}

// errBehind keeps a controller that has not yet read a commit from
// acknowledging, and so swallowing, a message that follows from it.
var errBehind = commands.Refuse(commands.Unavailable, "this controller does not know the attempt yet")

// during decides only if the claim is that of the attempt under way. A message
// about an attempt that is over is accepted, and changes nothing.
func (s State) during(claim events.Claim, decide func() events.List) (events.List, error) {
	switch {
	case s.Attempt.active() && s.Attempt.Claim == claim:
		return decide(), nil
	case !s.HasHad(claim.UID), claim.UID == s.UID() && claim.Attempt > s.Attempt.Claim.Attempt:
		return nil, errBehind
	}
	return nil, nil
}

func (s State) mayCreate(pod *corev1.Pod) error {
	name := pod.Name
	switch {
	case s.HasHad(string(pod.UID)):
		return kind.RefuseTaken("metadata.uid", "pod %q has had the UID %s before, and a UID runs only once", name, pod.UID)
	case s.Exists() && s.Deletion != nil:
		return commands.Refuse(commands.Unavailable, "pod %q is still terminating; try again when it is gone", name)
	case s.Exists():
		return kind.RefuseTaken("metadata.name", "pod %q already exists", name)
	}
	return nil
}

func (s State) update(c protocol.UpdatePod) (events.List, error) {
	if err := s.Find(c.Pod.Name, string(c.Pod.UID)); err != nil {
		return nil, err
	}
	if s.Owner != nil {
		return nil, commands.Refuse(commands.Conflict, "pod %q belongs to the %s %q; apply that instead", c.Pod.Name, s.Owner.Kind, s.Owner.Name)
	}
	next := c.Pod.DeepCopy()
	next.UID, next.GenerateName = s.Pod.UID, s.Pod.GenerateName
	next.Spec.NodeName = cmp.Or(next.Spec.NodeName, s.Pod.Spec.NodeName) // An export has lost it.
	next.Spec.EphemeralContainers = s.Pod.Spec.EphemeralContainers
	ceiling.Keep(&next.ObjectMeta, &next.Spec, s.Pod.Annotations, s.Pod.Spec.RuntimeClassName)
	if err := manifest.CheckUpdate(s.Pod, next); err != nil {
		return nil, err
	}
	if equality.Semantic.DeepEqual(s.Pod, next) {
		return nil, nil
	}
	if next.Annotations[netrules.PolicyKey] != s.Pod.Annotations[netrules.PolicyKey] {
		return s.changePolicy(next, c)
	}
	return events.List{events.PodUpdated{Pod: next, Relabelled: relabelling(s.Pod, next)}}, nil
}

// relabelling is nil unless two manifests differ only in their labels.
func relabelling(before, after *corev1.Pod) map[string]*string {
	same := *after
	same.Labels = before.Labels
	if !equality.Semantic.DeepEqual(before, &same) {
		return nil
	}
	changes := map[string]*string{}
	for key := range before.Labels {
		changes[key] = nil
	}
	for key, value := range after.Labels {
		changes[key] = &value
		if old, had := before.Labels[key]; had && old == value {
			delete(changes, key)
		}
	}
	return changes
}

func (s State) delete(c protocol.DeletePod, now time.Time) (events.List, error) {
	if err := s.Find(c.Key.Name, c.UID); err != nil {
		return nil, err
	}
	grace := cmp.Or(c.GracePeriodSeconds, s.Pod.Spec.TerminationGracePeriodSeconds)
	// The cap keeps the seconds within a time.Duration.
	deletion := Deletion{RequestedAt: now, GracePeriodSeconds: min(*grace, math.MaxInt32)}
	cutsSaveShort := deletion.GracePeriodSeconds == 0 && s.Attempt.active() && s.timeToSave() > 0
	if s.Deletion != nil && !deletion.Deadline().Before(s.Deletion.Deadline()) && !cutsSaveShort {
		return nil, nil
	}
	facts := events.List{events.DeletionRequested{GracePeriodSeconds: deletion.GracePeriodSeconds}}
	if s.kept() {
		return append(facts, endKeep("the pod was deleted")...), nil
	}
	if s.Attempt.active() && s.Attempt.Authorized {
		return facts, nil // Containers may be running, and get their grace.
	}
	if s.Final == nil {
		facts = append(facts, s.fail(reasonDeleted, "the pod was deleted while it had no running container")...)
	}
	if !s.Attempt.Holds() && !s.awaitsCount() {
		facts = append(facts, events.PodDeleted{})
	}
	return facts, nil
}

// Find refuses a command for a pod that is not there, or that does not have the UID, if one is given.
func (s State) Find(name, uid string) error {
	switch {
	case s.Expired:
		return commands.Refuse(commands.NotFound, "pod %q has finished and expired, so its name is free", name)
	case !s.Exists():
		return commands.Refuse(commands.NotFound, "pod %q not found", name)
	case uid != "" && uid != s.UID():
		return commands.Refuse(commands.Conflict, "pod %q has the UID %s, not %s", name, s.UID(), uid)
	}
	return nil
}
