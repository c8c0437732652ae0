package pod

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod/dispatch"
	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

func TestFailedDispatches(t *testing.T) {
	fails := func(class fault.Class) rulestest.Answer {
		return rulestest.Answer{Effect: "dispatch", Err: fault.New(class, "no")}
	}
	failed := func(step string, count int) rulestest.History {
		return rulestest.History{events.DispatchFailed{Step: step, Failures: count}}
	}
	overdue := rulestest.Answer{Effect: "start-deadline"}
	secondTry := service.running.And(move(reasonCellLost)...).And(unbound, events.NodeChosen{Claim: attempt(2)}, bound)
	run(t, rulestest.Cases{
		"a refusal ends in a release too": {
			Given: job.claiming, When: rulestest.Answer{Effect: "claim", Err: commands.Refuse(commands.Conflict, "it is taken")},
			Then: move(reasonClaimRefused), Owes: release,
		},
		"a transient error repeats the step after a backoff": {
			Given: job.bound, When: fails(fault.Transient),
			Then: rulestest.History{
				events.DispatchFailed{Step: dispatch.Sandbox, Failures: 1, RetryAt: rulestest.Start.Add(stepBackoff.Delay(1, "a-1"))},
			},
		},
		"silence is no failure of a step": {Given: job.bound, When: fails(fault.Unreachable)},
		"a permanent error fails the pod": {
			Given: job.bound, When: fails(fault.Permanent), Then: failed(dispatch.Sandbox, 1).And(failure(reasonDispatchFailed)...),
		},
		"the third failure in a row fails the pod": {
			Given: job.bound.And(failed(dispatch.Sandbox, 2)...), When: fails(fault.Transient),
			Then: failed(dispatch.Sandbox, 3).And(failure(reasonDispatchFailed)...),
		},
		"a Never pod moves while its start cannot have been sent": {
			Given: job.bound, When: fails(fault.Cell), Then: failed(dispatch.Sandbox, 1).And(move(reasonCellFault)...),
		},
		"a Never pod that may have started gets no other attempt": {
			Given: job.authorized, When: fails(fault.Cell), Then: failed(dispatch.Start, 1).And(failure(reasonOutcomeUnknown)...),
		},
		"a pod that has never run fails at its start deadline": {Given: service.authorized, When: overdue, Then: failure(reasonStartDeadline)},
		"a service that has run outlives the limits": {
			Given: secondTry, When: overdue,
			Then: rulestest.History{events.AttemptEnded{Reason: reasonStartDeadline, RetryAt: rulestest.Start.Add(attemptBackoff.Delay(1, "a-1"))}},
		},
		"silence is not a missed start deadline": {
			Given: job.authorized.And(started, contactLost), When: startOverdue{about: about{claim}}, Owes: rulestest.Owed{},
		},
	})
}

func TestLostNodes(t *testing.T) {
	crashLoop := service.waiting
	for number := 1; number <= maxCrashes; number++ {
		crashLoop = crashLoop.And(events.NodeChosen{Claim: attempt(number)}, bound, events.AttemptEnded{Reason: reasonCellLost}, unbound)
	}
	last := attempt(maxCrashes + 1)
	running := service.running[len(service.claiming):]
	crashLoop = crashLoop.And(events.NodeChosen{Claim: last}).And(running...)
	daemon := rulestest.History{events.PodCreated{Pod: service.pod, Daemon: &events.Daemon{Set: "logs"}}, chosen}.And(running...)
	onHost := service.waiting.And(events.NodeChosen{Claim: claim, Host: true}).And(running...)
	lost := protocol.Evict{Claim: claim}
	run(t, rulestest.Cases{
		"a running pod sits out a silence": {
			Given: job.running, When: protocol.NodeReadiness{Claim: claim, Revision: 2, Reason: "NodeSilent"}, Then: rulestest.History{contactLost},
		},
		"a service moves when its node is lost": {Given: service.running, When: lost, Then: move(reasonCellLost), Owes: release},
		"a job fails when its node is lost":     {Given: job.running, When: lost, Then: failure(reasonOutcomeUnknown)},
		"a daemon pod has only one attempt":     {Given: daemon, When: lost, Then: failure(reasonCellLost)},
		"a pod in a crash loop backs off": {
			Given: crashLoop, When: protocol.Evict{Claim: last},
			Then: rulestest.History{events.AttemptEnded{Reason: reasonCellLost, RetryAt: rulestest.Start.Add(attemptBackoff.Delay(1, "a-1"))}},
		},
		"a long run ends a crash loop": {
			Given: crashLoop, After: crashWindow, When: protocol.Evict{Claim: last}, Then: move(reasonCellLost),
		},
		"a pod that its cell has lost fails": {
			Given: service.running, When: protocol.Missing{Claim: claim}, Then: failure(reasonNotFound),
		},
		"a service that its host has lost runs again": {Given: onHost, When: protocol.Missing{Claim: claim}, Then: move(reasonNotFound)},
	})
}

func TestSpotInterruptions(t *testing.T) {
	retrying := lifeOf(podWith(never, "retry-on-interruption", "1"))
	secondRun := retrying.running.And(move(reasonInterrupted)...).And(unbound, events.NodeChosen{Claim: attempt(2)})
	secondRun = secondRun.And(retrying.running[len(retrying.claiming):]...)
	exited, cutShort := statusOf(corev1.PodSucceeded), statusOf(corev1.PodFailed)
	run(t, rulestest.Cases{
		"an interrupted pod is never Succeeded": {
			Given: job.running, When: protocol.Report{Claim: claim, Revision: 2, Status: exited, Notice: "reclaimed"},
			Then: rulestest.History{events.StatusReported{Revision: 2, Status: cutShort}}.And(failure(reasonInterrupted)...),
		},
		"an interrupted job runs again if it asked to": {
			Given: retrying.running, When: protocol.Evict{Claim: claim, Reclaimed: true}, Then: move(reasonInterrupted),
		},
		"an interrupted job runs again only as often as it asked": {
			Given: secondRun, When: protocol.Evict{Claim: attempt(2), Reclaimed: true}, Then: failure(reasonInterrupted),
		},
	})
}

func TestEvictions(t *testing.T) {
	drain := protocol.Vacate{Claim: claim, Cordon: events.NodeCordoned{Drain: true}}
	force := protocol.Vacate{Claim: claim, Cordon: events.NodeCordoned{Drain: true, Force: true}}
	taint := protocol.Vacate{Claim: claim, Taints: []corev1.Taint{{Key: "repair", Effect: corev1.TaintEffectNoExecute}}}
	tolerating := func(seconds *int64) rulestest.History {
		pod := podWith(always)
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, TolerationSeconds: seconds}}
		return lifeOf(pod).running
	}
	evicting := rulestest.History{events.EvictionRequested{GracePeriodSeconds: 30}}
	exit := protocol.Report{Claim: claim, Revision: 2, Status: statusOf(corev1.PodSucceeded)}
	cutShort := rulestest.History{events.StatusReported{Revision: 2, Status: statusOf(corev1.PodFailed)}}
	run(t, rulestest.Cases{
		"a drain moves a service":               {Given: service.running, When: drain, Then: evicting},
		"a drain lets a job finish":             {Given: job.running, When: drain},
		"a forced drain stops a job":            {Given: job.running, When: force, Then: evicting},
		"a job that has not started just moves": {Given: job.bound, When: drain, Then: move(reasonEvicted)},
		"an evicted service runs again": {
			Given: service.running.And(evicting...), When: exit, Then: cutShort.And(move(reasonEvicted)...),
		},
		"an evicted job is not run again": {
			Given: job.running.And(evicting...), When: exit, Then: cutShort.And(failure(reasonEvicted)...),
		},
		"a taint that is not tolerated evicts":          {Given: service.running, When: taint, Then: evicting},
		"a taint that is tolerated for ever does not":   {Given: tolerating(nil), After: time.Hour, When: taint},
		"a workload stays for its tolerationSeconds":    {Given: tolerating(new(int64(5))), After: 4 * time.Second, When: taint, Withheld: true},
		"a workload leaves after its tolerationSeconds": {Given: tolerating(new(int64(5))), After: 5 * time.Second, When: taint, Then: evicting},
	})
}

func TestRestoredPods(t *testing.T) {
	unconfirmed := protocol.Reconcile{UID: "a-1", Claim: claim}
	run(t, rulestest.Cases{
		"a restored job that was waiting is not run": {
			Given: job.waiting, When: protocol.Reconcile{UID: "a-1"},
			Then: rulestest.History{events.PodFinished{Phase: corev1.PodFailed, Reason: reasonOutcomeUnknown}},
		},
		"a restored service that was waiting goes on":  {Given: service.waiting, When: protocol.Reconcile{UID: "a-1"}},
		"a job that no agent has is not run again":     {Given: job.running, When: unconfirmed, Then: failure(reasonOutcomeUnknown)},
		"a service that no agent has is started again": {Given: service.running, When: unconfirmed, Then: move(reasonRestored)},
		"a pod that its agent has catches up with its dispatch": {
			Given: job.bound, When: protocol.Reconcile{UID: "a-1", Claim: claim, Confirmed: true},
			Then: rulestest.History{sandboxed, events.StartAuthorized{}, started},
		},
	})
}
