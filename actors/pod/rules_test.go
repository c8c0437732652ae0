package pod

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/pod/dispatch"
	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/provider"
)

const (
	never  = corev1.RestartPolicyNever
	always = corev1.RestartPolicyAlways
)

var (
	podKey    = events.PodKey("default", "a")
	testRules = Rules{StartDeadline: time.Minute, KeepFinished: time.Hour}
	claim     = events.Claim{Namespace: "default", Pod: "a", UID: "a-1", Attempt: 1, Node: "n", Slot: protocol.WorkloadSlot}

	chosen      = events.NodeChosen{Claim: claim}
	bound       = events.Bound{Node: "n", Steps: []string{dispatch.Sandbox, dispatch.Start}, StartDeadline: rulestest.Start.Add(time.Minute)}
	sandboxed   = events.StepCompleted{Step: dispatch.Sandbox}
	started     = events.StepCompleted{Step: dispatch.Start}
	unbound     = events.Unbound{Node: "n"}
	deleting    = events.DeletionRequested{GracePeriodSeconds: 30}
	contactLost = events.ContactLost{NodeRevision: 2, Reason: "NodeSilent"}
	succeeded   = rulestest.History{events.PodFinished{Phase: corev1.PodSucceeded}, events.AttemptEnded{Reason: reasonFinished}}

	release       = rulestest.Owed{protocol.ReleaseSlot{Claim: claim}}
	startDeadline = rulestest.Timer{At: time.Minute, GracePeriod: silenceKnownAfter, Command: startOverdue{about: about{claim}}}

	job     = lifeOf(podWith(never))
	service = lifeOf(podWith(always))
)

func run(t *testing.T, cases rulestest.Cases) { rulestest.Run(t, testRules, podKey, cases) }

// podWith takes the names and values of annotations in turn.
func podWith(policy corev1.RestartPolicy, annotations ...string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a", UID: "a-1"},
		Spec: corev1.PodSpec{
			RestartPolicy: policy, TerminationGracePeriodSeconds: new(int64(30)), Containers: []corev1.Container{{Name: "main", Image: "app"}},
		},
	}
	for pair := range slices.Chunk(annotations, 2) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "cellactor/"+pair[0], pair[1])
	}
	return pod
}

// A life has a pod's history up to each point of its first attempt.
type life struct {
	pod                                           *corev1.Pod
	waiting, claiming, bound, authorized, running rulestest.History
}

func lifeOf(pod *corev1.Pod) life {
	l := life{pod: pod, waiting: rulestest.History{events.PodCreated{Pod: pod}}}
	l.claiming = l.waiting.And(chosen)
	l.bound = l.claiming.And(bound)
	l.authorized = l.bound.And(sandboxed, events.StartAuthorized{})
	l.running = l.authorized.And(started, events.StatusReported{Revision: 1, Status: statusOf(corev1.PodRunning)})
	return l
}

func statusOf(phase corev1.PodPhase) corev1.PodStatus {
	state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	if phase == corev1.PodRunning {
		state = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	}
	return corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: state}}}
}

func attempt(number int) events.Claim {
	later := claim
	later.Attempt = number
	return later
}

// failure and move are the two ways in which an attempt ends badly.
func failure(reason string) rulestest.History {
	return rulestest.History{events.PodFinished{Phase: corev1.PodFailed, Reason: reason}, events.AttemptEnded{Reason: reason}}
}

func move(reason string) rulestest.History {
	return rulestest.History{events.AttemptEnded{Reason: reason}}
}

func TestAnAttemptThatGoesWell(t *testing.T) {
	work := workload.Workload{Claim: claim, Pod: job.pod, StartTime: rulestest.Start, StartWithin: time.Minute}
	running := statusOf(corev1.PodRunning)
	run(t, rulestest.Cases{
		"a new pod asks for a slot": {
			When: protocol.CreatePod{Pod: job.pod}, Then: job.waiting,
			Owes: rulestest.Owed{protocol.AskForSlot{Pod: podKey, UID: "a-1", Attempt: 1}},
		},
		"an offer is recorded before it is claimed": {
			Given: service.waiting, When: rulestest.Answer{Effect: "ask",
				Result: protocol.SlotAnswer{Offer: protocol.Offer{Node: "n", Slot: protocol.WorkloadSlot}}},
			Then: rulestest.History{chosen}, Owes: rulestest.Owed{protocol.ClaimSlot{Claim: claim}},
		},
		"a Never pod waits longer for a silent node": {
			Given: job.claiming, Owes: rulestest.Owed{protocol.ClaimSlot{Claim: claim, TimeoutSeconds: new(int64(300))}},
		},
		"a grant leads to the sandbox": {
			Given: job.claiming, When: rulestest.Answer{Effect: "claim"}, Then: rulestest.History{bound},
			Owes: rulestest.Owed{startDeadline, protocol.Prepare{Workload: work}},
		},
		"a pod is bound only on a grant": {Given: job.claiming, When: rulestest.Answer{Effect: "claim", Err: errors.New("no answer")}},
		"the start is committed before it is sent": {
			Given: job.bound, When: rulestest.Answer{Effect: "dispatch"}, Then: rulestest.History{sandboxed, events.StartAuthorized{}},
			Owes: rulestest.Owed{startDeadline, protocol.Start{Workload: work}},
		},
		"a report that overtakes the answer completes the start": {
			Given: job.authorized, When: protocol.Report{Claim: claim, Revision: 1, Status: running},
			Then: rulestest.History{started, events.StatusReported{Revision: 1, Status: running}},
		},
		"a running pod owes nothing, so an idle system appends nothing": {Given: job.running, Owes: rulestest.Owed{}},
		"a pod that finishes releases its slot": {
			Given: job.running, When: protocol.Report{Claim: claim, Revision: 2, Status: statusOf(corev1.PodSucceeded)},
			Then: rulestest.History{events.StatusReported{Revision: 2, Status: statusOf(corev1.PodSucceeded)}}.And(succeeded...), Owes: release,
		},
		"final phases are final": {
			Given: job.running.And(succeeded...), When: rulestest.Answer{Effect: "release"},
			Then: rulestest.History{unbound}, Owes: rulestest.Owed{rulestest.Timer{At: time.Hour, Command: expired{podKey, "a-1"}}},
		},
	})
}

func TestAMachineIsSetUpBeforeItsPodStarts(t *testing.T) {
	routed := lifeOf(podWith(always, "cloud-route", "10.1.0.0/24"))
	withSetup := bound
	withSetup.Steps = []string{string(provider.Credits), string(provider.Routes), dispatch.Sandbox, dispatch.Start}
	pullingFirst := bound
	pullingFirst.Steps = []string{string(provider.Routes), dispatch.Sandbox, dispatch.Images, string(provider.Credits), dispatch.Start}
	rulestest.Run(t, Rules{StartDeadline: time.Minute, Cloud: true}, podKey, rulestest.Cases{
		"the claim names the routes": {
			Given: routed.claiming, Owes: rulestest.Owed{protocol.ClaimSlot{Claim: claim,
				Routes: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24")}}},
		},
		"the setup steps come first": {Given: routed.claiming, When: rulestest.Answer{Effect: "claim"}, Then: rulestest.History{withSetup}},
		"a burstable cell keeps its credits until it has the images": {
			Given: routed.waiting.And(events.NodeChosen{Claim: claim, Burstable: true}),
			When:  rulestest.Answer{Effect: "claim"}, Then: rulestest.History{pullingFirst},
		},
		"a host is not set up": {
			Given: service.waiting.And(events.NodeChosen{Claim: claim, Host: true}),
			When:  rulestest.Answer{Effect: "claim"}, Then: rulestest.History{bound},
		},
	})
}

func TestLateAndEarlyMessages(t *testing.T) {
	secondAttempt := service.running.And(move(reasonCellLost)...).And(unbound, events.NodeChosen{Claim: attempt(2)})
	run(t, rulestest.Cases{
		"messages match on the whole claim": {Given: secondAttempt, When: protocol.Evict{Claim: claim}},
		"an old report is ignored":          {Given: job.running, When: protocol.Report{Claim: claim, Revision: 1}},
		"an old word on the node's readiness is ignored": {
			Given: job.running.And(contactLost), When: protocol.NodeReadiness{Claim: claim, Revision: 1, Ready: true},
		},
		"a late release does not end the next attempt": {Given: secondAttempt, When: released{about{claim}}},
		"a message about a future attempt is not swallowed": {
			Given: job.running, When: protocol.Evict{Claim: attempt(2)}, Refused: commands.Unavailable,
		},
		"a report before the start is authorized is not swallowed": {
			Given: job.bound, When: protocol.Report{Claim: claim, Revision: 1}, Refused: commands.Unavailable,
		},
	})
}

func TestNamesUpdatesAndDeletions(t *testing.T) {
	next, relabelled := podWith(never), podWith(never)
	next.UID = "a-2"
	relabelled.Labels = map[string]string{"version": "2"}
	annotated := relabelled.DeepCopy()
	annotated.Annotations = map[string]string{"note": "new"}
	finished := job.running.And(succeeded...)
	remove := protocol.DeletePod{Key: podKey}
	// The revision is the time, and so above any that a restore has lost.
	update := protocol.Update{
		Workload: workload.Workload{
			Claim: claim, Pod: relabelled, StartTime: rulestest.Start, StartWithin: time.Minute, Revision: int(rulestest.Start.UnixMilli()),
		},
	}
	run(t, rulestest.Cases{
		"a name has one pod": {Given: job.waiting, When: protocol.CreatePod{Pod: next}, Refused: commands.AlreadyExists},
		"a terminating pod keeps its name": {
			Given: job.running.And(deleting), When: protocol.CreatePod{Pod: next}, Refused: commands.Unavailable,
		},
		"a UID runs only once, even after an archive": {
			Given: rulestest.History{events.Archived{UIDs: []string{"a-1"}}},
			When:  protocol.CreatePod{Pod: job.pod}, Refused: commands.AlreadyExists,
		},
		"an expired pod frees its name": {
			Given: finished.And(unbound, events.PodExpired{}), When: protocol.CreatePod{Pod: next},
			Then: rulestest.History{events.PodCreated{Pod: next}},
		},
		"a pod does not expire while it holds its claim": {Given: finished, When: expired{podKey, "a-1"}},
		"a finished pod expires": {
			Given: finished.And(unbound), When: rulestest.Answer{Effect: "expiry"},
			Then: rulestest.History{events.PodExpired{}}, Owes: rulestest.Owed{},
		},
		"an update reaches the cell, and wins over those that a restore has lost": {
			Given: job.running, When: protocol.UpdatePod{Pod: relabelled},
			Then: rulestest.History{events.PodUpdated{Pod: relabelled, Relabelled: map[string]*string{"version": new("2")}}},
			Owes: rulestest.Owed{update},
		},
		"a removed label is told as such": {
			Given: job.running.And(events.PodUpdated{Pod: relabelled}), When: protocol.UpdatePod{Pod: job.pod},
			Then: rulestest.History{events.PodUpdated{Pod: job.pod, Relabelled: map[string]*string{"version": nil}}},
		},
		"a change of more than labels is no relabelling": {
			Given: job.running, When: protocol.UpdatePod{Pod: annotated}, Then: rulestest.History{events.PodUpdated{Pod: annotated}},
		},
		"an update that changes nothing is not recorded": {Given: job.running, When: protocol.UpdatePod{Pod: job.pod}},
		"a deletion for another UID is refused": {
			Given: job.running, When: protocol.DeletePod{Key: podKey, UID: "a-0"}, Refused: commands.Conflict,
		},
		"a waiting pod is deleted at once": {
			Given: job.waiting, When: remove,
			Then: rulestest.History{deleting, events.PodFinished{Phase: corev1.PodFailed, Reason: reasonDeleted}, events.PodDeleted{}},
			Owes: rulestest.Owed{},
		},
		"a name stays taken until its claim is released": {
			Given: job.bound, When: remove, Then: rulestest.History{deleting}.And(failure(reasonDeleted)...), Owes: release,
		},
		"the release frees the name": {
			Given: finished.And(deleting), When: rulestest.Answer{Effect: "release"}, Then: rulestest.History{unbound, events.PodDeleted{}},
		},
		"a pod that may be running gets its grace period": {
			Given: job.authorized, When: remove, Then: rulestest.History{deleting},
			Owes: rulestest.Owed{protocol.Stop{Claim: claim, GracePeriodSeconds: 30}, rulestest.Timer{
				GracePeriod: 30*time.Second + protocol.ReconnectGracePeriod,
				Command:     stopped{about{claim}, "the pod was deleted, and its node did not confirm the stop in time"},
			}},
		},
		"a second deletion cannot prolong the grace period": {Given: job.running.And(deleting), After: time.Second, When: remove},
		"a session needs a running pod": {
			Given: job.bound, When: protocol.OpenSession{Session: events.SessionOpened{Kind: events.SessionExec, Container: "main"}},
			Refused: commands.Conflict,
		},
	})
}
