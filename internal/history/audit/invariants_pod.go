package audit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A podModel lasts from a pod's creation to its deletion or expiry.
type podModel struct {
	uid, daemonSet string
	// runsLeft counts the starts that a Never pod may still be allowed, and is negative for any other.
	runsLeft int
	// claim belongs to the latest attempt, as do the flags after it.
	claim                          events.Claim
	quotas                         []events.QuotaRef
	held, bound, authorized, ended bool
	// interrupted says that the last attempt that may have run was reclaimed.
	interrupted       bool
	finished, leaving bool
	phase             corev1.PodPhase
	// recorded says that the pod's Job has recorded its end, and uncounted that the pod has yet to hear so.
	recorded, uncounted bool
	files               podFiles
	// sessions has the IDs of those that are open. An earlier release gave none, and recorded no end.
	sessions []string
}

func (p *podModel) active() bool { return p.held && !p.ended }

func (p *podModel) spot() [3]string { return [3]string{p.claim.Namespace, p.daemonSet, p.claim.Node} }

func (inv *invariants) checkPod(v *verdict, commit events.Commit, event events.Event) {
	p := inv.pods[commit.Key()]
	if created, is := event.(events.PodCreated); is {
		v.require(p == nil, "the name is taken")
		v.require(string(created.Pod.UID) == commit.UID && created.Pod.Name == commit.Name, "the manifest is another pod's")
		inv.pods[commit.Key()] = newPodModel(created)
		if created.Job != nil {
			inv.checkJobPod(v, commit.Namespace, *created.Job, inv.pods[commit.Key()])
		}
		return
	}
	if forestalled, is := event.(events.Forestalled); is {
		v.require(p == nil || p.uid != forestalled.UID, "the pod has been created")
		return
	}
	v.require(p != nil && p.uid == commit.UID, "no such pod exists")
	if *v != "" {
		return
	}
	if p.checkFiles(v, event) {
		return
	}
	switch e := event.(type) {
	case events.PodFinished:
		v.require(!p.finished, "the pod has finished before")
		p.finished, p.phase = true, e.Phase
	case events.PodCounted:
		v.require(p.recorded && p.uncounted, "no Job has just recorded the pod's end")
		p.uncounted = false
	case events.DeletionRequested:
		p.leaving = true
	case events.PodDeleted:
		v.require(p.leaving && p.finished, "nobody has asked for that, or the pod has not finished")
		v.require(!p.held, "the pod still holds its claim")
		v.require(!p.uncounted, "its Job has not counted it")
		delete(inv.pods, commit.Key())
		delete(inv.daemons, p.spot())
	case events.PodExpired:
		v.require(p.finished && !p.held && p.daemonSet == "", "the pod has not finished, still holds its claim, or is a daemon's")
		v.require(!p.uncounted, "its Job has not counted it")
		delete(inv.pods, commit.Key())
	case events.PodWaiting:
		v.require(!p.held && !p.finished, "the pod needs no cell")
	case events.PodUpdated, events.LeaseLapsed:
	default:
		inv.checkAttempt(v, p, event)
	}
}

func newPodModel(created events.PodCreated) *podModel {
	p := &podModel{uid: string(created.Pod.UID), runsLeft: -1, interrupted: true}
	p.files.declared = podspec.Artifacts(created.Pod)
	if created.Daemon != nil {
		p.daemonSet = created.Daemon.Set
	}
	if created.Pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		options, _ := annotation.Parse(created.Pod.Annotations)
		p.runsLeft = 1 + options.RetryOnInterruption
	}
	return p
}

func (inv *invariants) checkAttempt(v *verdict, p *podModel, event events.Event) {
	switch e := event.(type) {
	case events.NodeChosen:
		v.require(!p.held && !p.finished, "the pod holds another claim, or has finished")
		v.require(e.Claim.UID == p.uid && e.Claim.Attempt == p.claim.Attempt+1, "the claim is not for the pod's next attempt")
		p.claim, p.quotas = e.Claim, e.Quotas
		p.held, p.bound, p.authorized, p.ended = true, false, false, false
		if p.daemonSet != "" {
			v.require(inv.daemons[p.spot()] == "", "the set has another pod on that node")
			inv.daemons[p.spot()] = p.uid
		}
	case events.Bound:
		v.require(p.active() && !p.bound && e.Node == p.claim.Node, "the pod is not waiting for that node's grant")
		v.require(inv.slotOf(p.claim).holder == p.claim, "the node has not granted the claim")
		v.require(inv.hasShares(p), "a quota has not given the pod a share")
		p.bound = true
	case events.StartAuthorized:
		v.require(p.active() && p.bound && !p.authorized, "the pod is not bound, or has been allowed to start")
		v.require(p.runsLeft < 0 || p.runsLeft > 0 && p.interrupted, "a pod with restartPolicy Never may have run before")
		p.authorized, p.interrupted = true, false
		p.runsLeft--
	case events.StatusReported, events.ImagePulled, events.CheckFailed, events.TrafficBlocked, events.EvictionRequested:
		v.require(p.active() && p.authorized, "the pod has not been allowed to start")
	case events.SessionOpened:
		v.require(p.active() && p.authorized, "the pod has not been allowed to start")
		v.require(!slices.Contains(p.sessions, e.ID), "the session is open already")
		if e.ID != "" {
			p.sessions = append(p.sessions, e.ID)
		}
	case events.SessionClosed:
		v.require(slices.Contains(p.sessions, e.ID), "no such session is open")
		v.require((e.ExitCode == nil) != (e.Reason == ""), "it must have either an exit code or a reason")
		p.sessions = slices.DeleteFunc(p.sessions, func(id string) bool { return id == e.ID })
	case events.StepCompleted:
		v.require(p.active() && p.bound, "the pod is not bound")
	case events.DispatchFailed, events.ContactLost, events.ContactRestored, events.ShareGranted:
		v.require(p.active(), "no attempt is under way")
	case events.AttemptEnded:
		v.require(p.active(), "no attempt is under way")
		p.ended = true
		p.interrupted = p.interrupted || e.Reason == "SpotInterrupted"
	case events.Unbound:
		slot := inv.slotOf(p.claim)
		v.require(p.held && p.ended && e.Node == p.claim.Node, "the pod is not releasing that node")
		v.require(slot.holder != p.claim || slot.writtenOff, "the node has neither cleared the slot nor written it off")
		v.require(len(p.sessions) == 0, "a session has not been closed")
		p.held = false
	default:
		v.require(false, foreignEvent)
	}
}
