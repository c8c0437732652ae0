package pod

import (
	"errors"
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
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

var someTree = events.Tree{Digest: "sha256:1", Size: 1, Entries: 1}

func withVolume(pod *corev1.Pod, attributes map[string]string) *corev1.Pod {
	source := corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: podspec.Driver, VolumeAttributes: attributes}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: source}}
	return pod
}

func reportOf(phase corev1.PodPhase, results workload.Results) (protocol.Report, events.StatusReported) {
	return protocol.Report{Claim: claim, Revision: 2, Status: statusOf(phase), Notes: workload.Notes{Results: results}},
		events.StatusReported{Revision: 2, Status: statusOf(phase)}
}

func TestAPodKeepsWhatItHasWhileItWaitsForTheRest(t *testing.T) {
	pod := withVolume(podWith(never), map[string]string{"upload": "src"})
	second := pod.Spec.Volumes[len(pod.Spec.Volumes)-1]
	second.Name = "w"
	pod.Spec.Volumes = append(pod.Spec.Volumes, second)
	l, first := lifeOf(pod), []events.Input{{Volume: "v", From: "upload/src", Trees: []events.Tree{someTree}}}
	waits := events.PodWaiting{Reason: protocol.ReasonWaitingForInput, Message: "none yet"}
	run(t, rulestest.Cases{"one of two": {
		Given: l.waiting.And(waits), When: rulestest.Answer{Effect: "inputs", Result: protocol.InputsAnswer{Inputs: first, Waiting: "none yet"}},
		Then: rulestest.History{events.InputsChosen{Inputs: first}, waits},
		Owes: rulestest.Owed{protocol.ChooseInputs{Pod: l.pod, Waiting: "none yet", Chosen: first}},
	}})
}

func TestInputs(t *testing.T) {
	l := lifeOf(withVolume(podWith(never), map[string]string{"upload": "src"}))
	inputs := []events.Input{{Volume: "v", From: "upload/src", Trees: []events.Tree{someTree}}}
	waits := events.PodWaiting{Reason: protocol.ReasonWaitingForInput, Message: "none yet"}
	ask := rulestest.Owed{protocol.AskForSlot{Pod: podKey, UID: "a-1", Attempt: 1}}
	answer := func(a protocol.InputsAnswer) rulestest.Answer { return rulestest.Answer{Effect: "inputs", Result: a} }
	run(t, rulestest.Cases{
		"inputs that are there are fixed with the creation": {
			When: protocol.CreatePod{Pod: l.pod, Inputs: inputs}, Then: l.waiting.And(events.InputsChosen{Inputs: inputs}), Owes: ask,
		},
		"a pod asks for no slot while it lacks an input": {
			Given: l.waiting, When: answer(protocol.InputsAnswer{Waiting: "none yet"}), Then: rulestest.History{waits},
			Owes: rulestest.Owed{protocol.ChooseInputs{Pod: l.pod, Waiting: "none yet"}},
		},
		"a wait is recorded once": {Given: l.waiting.And(waits), When: answer(protocol.InputsAnswer{Waiting: "none yet"})},
		"an input that comes ends the wait": {
			Given: l.waiting.And(waits), When: answer(protocol.InputsAnswer{Inputs: inputs}),
			Then: rulestest.History{events.InputsChosen{Inputs: inputs}}, Owes: ask,
		},
		"an input that will never come fails the pod": {
			Given: l.waiting, When: answer(protocol.InputsAnswer{Impossible: "it failed"}), Then: failure(reasonInputUnavailable)[:1],
		},
		"an answer for an earlier pod of the name is ignored": {
			Given: l.waiting, When: inputsAnswered{podKey, "a-0", protocol.InputsAnswer{Inputs: inputs}},
		},
	})
}

func TestAServiceOutlivesAnInputThatCannotBeHad(t *testing.T) {
	pod := withVolume(podWith(always), map[string]string{"artifactsOf": "pod/b"})
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: podspec.VirtualNode}}
	unfilled := protocol.Report{Claim: claim, Revision: 9, Status: abandoned()}
	unfilled.Status.Reason = reasonInputUnavailable
	reported := events.StatusReported{Revision: 9, Status: unfilled.Status}
	again := events.AttemptEnded{Reason: reasonInputUnavailable, RetryAt: rulestest.Start.Add(attemptBackoff.Delay(1, "a-1"))}
	run(t, rulestest.Cases{
		"one that has run tries again": {Given: service.running, When: unfilled, Then: rulestest.History{reported, again}},
		"one that would be replaced waits": {
			Given: lifeOf(pod).waiting, When: rulestest.Answer{Effect: "inputs", Result: protocol.InputsAnswer{Impossible: "it failed"}},
			Then: rulestest.History{events.PodWaiting{Reason: protocol.ReasonWaitingForInput, Message: "it failed"}},
			Owes: rulestest.Owed{protocol.ChooseInputs{Pod: pod, Waiting: "it failed"}},
		},
	})
	if after := (Retries{Backoffs: 3}).evolve(reported, Attempt{}, rulestest.Start); after.Backoffs != 3 {
		t.Error("a fill that fails starts the back-off again")
	}
}

// abandoned is the status of a pod that has failed before it got to its container.
func abandoned() corev1.PodStatus {
	status := statusOf(corev1.PodFailed)
	status.ContainerStatuses[0].State.Terminated.Reason = podspec.ReasonUnknown
	return status
}

// A restore hears only of live pods, and must fail a Never pod that may have run since the backup.
func TestAPodThatWaitsForAnInputIsLive(t *testing.T) {
	waiting := lifeOf(withVolume(podWith(never), map[string]string{"upload": "src"})).waiting
	if summary := rulestest.Fold(testRules, podKey, waiting).Summary(); !summary.Live() || summary.Wants != 0 {
		t.Errorf("its summary is %+v", summary)
	}
}

func TestArtifacts(t *testing.T) {
	l, moving := lifeOf(podWith(never, "artifacts", "/out")), lifeOf(podWith(always, "artifacts", "/out"))
	out := events.Artifact{Container: "main", Path: "/out"}
	saved, missing := events.ArtifactSaved{Artifact: out, Tree: someTree}, events.ArtifactMissing{Artifact: out}
	good, reported := reportOf(corev1.PodSucceeded, workload.Results{Saved: []events.ArtifactSaved{saved}})
	bad, _ := reportOf(corev1.PodSucceeded, workload.Results{Missing: []events.ArtifactMissing{missing}})
	mute, _ := reportOf(corev1.PodSucceeded, workload.Results{})
	late := good
	late.Notice, late.Notes.EndedFirst = "a spot notice", true
	notSaved := rulestest.History{failure(reasonArtifactsNotSaved)[0], succeeded[1]}
	stop := func(seconds int64, wait time.Duration) rulestest.Owed {
		const how = "the pod was deleted, and its node did not confirm the stop in time"
		return rulestest.Owed{
			protocol.Stop{Claim: claim, GracePeriodSeconds: seconds},
			rulestest.Timer{GracePeriod: wait + protocol.ReconnectGracePeriod, Command: stopped{about{claim}, how}},
		}
	}
	run(t, rulestest.Cases{
		"a saved artifact is recorded before the end": {Given: l.running, When: good, Then: rulestest.History{saved, reported}.And(succeeded...)},
		"a result is recorded once": {
			Given: l.running.And(saved), When: good, Then: rulestest.History{reported}.And(succeeded...),
		},
		"a missing artifact is no success": {Given: l.running, When: bad, Then: rulestest.History{missing, reported}.And(notSaved...)},
		"nor is a node's silence about one": {
			Given: l.running, When: mute, Then: rulestest.History{reported, missing}.And(notSaved...),
		},
		"a notice during the save does not undo a success": {
			Given: l.running, When: late, Then: rulestest.History{saved, reported}.And(succeeded...),
		},
		"a lost cell loses its artifacts aloud": {
			Given: l.running, When: protocol.Evict{Claim: claim}, Then: rulestest.History{missing}.And(failure(reasonOutcomeUnknown)...),
		},
		"so does one that the pod moves on from": {
			Given: moving.running, When: protocol.Evict{Claim: claim}, Then: rulestest.History{missing}.And(move(reasonCellLost)...),
		},
		"a pod that cannot have run has none to lose": {
			Given: l.bound, When: protocol.DeletePod{Key: podKey}, Then: rulestest.History{deleting}.And(failure(reasonDeleted)...),
		},
		"a deletion waits for the save": {Given: l.running.And(deleting), Owes: stop(30, 30*time.Second+saveWithin)},
		"a deletion with no grace does not, even after the first grace has passed": {
			Given: l.running.And(deleting), When: protocol.DeletePod{Key: podKey, GracePeriodSeconds: new(int64)}, After: time.Minute,
			Then: rulestest.History{events.DeletionRequested{}}, Owes: stop(0, 0),
		},
	})
}

func TestCaches(t *testing.T) {
	l := lifeOf(withVolume(podWith(never), map[string]string{"cache": "pr", "fallback": "main"}))
	saved := events.CacheSaved{Volume: "v", Tree: someTree}
	results := workload.Results{CachesSaved: []events.CacheSaved{saved}}
	good, reported := reportOf(corev1.PodSucceeded, results)
	bad, reportedBad := reportOf(corev1.PodFailed, results)
	finished := l.running.And(saved).And(succeeded...)
	offered := rulestest.History{events.CacheOffered{Volume: "v"}}
	withStep := bound
	withStep.Steps = []string{dispatch.Caches, dispatch.Sandbox, dispatch.Start}
	inputs := []events.Input{{Volume: "v"}}
	warm := l.running.And(events.InputsChosen{Inputs: []events.Input{{Volume: "v", From: "cache/pr", Trees: []events.Tree{someTree}}}})
	emptied := events.InputsChosen{Inputs: []events.Input{{Volume: "v", From: "cache/pr", NotFilled: "no room"}}}
	cold, reportedCold := reportOf(corev1.PodRunning, workload.Results{
		CachesNotFilled: []workload.CacheNotFilled{{Volume: "v", Message: "no room"}},
	})
	run(t, rulestest.Cases{
		"a cache that could not be filled is recorded as empty": {Given: warm, When: cold, Then: rulestest.History{emptied, reportedCold}},
		"but only once": {Given: warm.And(emptied), When: cold, Then: rulestest.History{reportedCold}},
		"a cache is chosen in the dispatch": {
			Given: l.claiming, When: rulestest.Answer{Effect: "claim"}, Then: rulestest.History{withStep},
			Owes: rulestest.Owed{startDeadline, protocol.ChooseInputs{Pod: l.pod, Caches: true}},
		},
		"the choice reaches the node": {
			Given: l.claiming.And(withStep), When: rulestest.Answer{Effect: "dispatch", Result: protocol.InputsAnswer{Inputs: inputs}},
			Then: rulestest.History{events.InputsChosen{Inputs: inputs}, events.StepCompleted{Step: dispatch.Caches}},
			Owes: rulestest.Owed{startDeadline, protocol.Prepare{Workload: workload.Workload{
				Claim: claim, Pod: l.pod, StartTime: rulestest.Start, StartWithin: time.Minute, Inputs: inputs,
			}}},
		},
		"a success is published under its own key, before the release": {
			Given: l.running, When: good, Then: rulestest.History{reported, saved}.And(succeeded...),
			Owes: rulestest.Owed{protocol.PublishCache{Key: events.CacheKey("default", "pr"), Tree: someTree, Pod: "a", Order: 8}},
		},
		"a failure is not": {
			Given: l.running, When: bad, Then: rulestest.History{reportedBad, events.PodFinished{Phase: corev1.PodFailed}, succeeded[1]},
		},
		"nor is a pod that answers TERM with 0": {
			Given: l.running.And(deleting), When: good, Then: rulestest.History{reported}.And(succeeded...),
		},
		"the answer frees the cell": {Given: finished, When: rulestest.Answer{Effect: "cache"}, Then: offered, Owes: release},
		"so does a refusal": {
			Given: finished, When: rulestest.Answer{Effect: "cache", Err: commands.Refuse(commands.Internal, "quarantined")}, Then: offered,
		},
		"silence does not": {Given: finished, When: rulestest.Answer{Effect: "cache", Err: errors.New("no answer")}},
	})
}

func TestAKeptCell(t *testing.T) {
	l := lifeOf(podWith(never, "keep-on-failure", "30m"))
	bad, reported := reportOf(corev1.PodFailed, workload.Results{})
	good, reportedGood := reportOf(corev1.PodSucceeded, workload.Results{})
	failed := rulestest.History{reported, events.PodFinished{Phase: corev1.PodFailed}}
	keeps := failed.And(events.CellKept{Until: rulestest.Start.Add(30 * time.Minute)})
	kept, ends := l.running.And(keeps...), rulestest.History{events.KeepEnded{}, succeeded[1]}
	debugging := protocol.Report{Claim: claim, Revision: 3, Status: statusOf(corev1.PodSucceeded)}
	debugging.Status.EphemeralContainerStatuses = statusOf(corev1.PodRunning).ContainerStatuses
	withDebugger := statusOf(corev1.PodFailed)
	withDebugger.EphemeralContainerStatuses = debugging.Status.EphemeralContainerStatuses
	copyOut := events.SessionOpened{Kind: events.SessionCopyOut, Container: "main", Path: "/out"}
	run(t, rulestest.Cases{
		"a pod fails at once, and keeps its cell": {
			Given: l.running, When: bad, Then: keeps, Owes: rulestest.Owed{rulestest.Timer{At: 30 * time.Minute, Command: keepOver{about{claim}}}},
		},
		"a pod with nothing to look at keeps none": {
			Given: l.running, When: protocol.Report{Claim: claim, Revision: 2, Status: abandoned()},
			Then: rulestest.History{events.StatusReported{Revision: 2, Status: abandoned()}, failed[1], succeeded[1]},
		},
		"a success keeps none":           {Given: l.running, When: good, Then: rulestest.History{reportedGood}.And(succeeded...)},
		"a pod being deleted keeps none": {Given: l.running.And(deleting), When: bad, Then: failed.And(succeeded[1])},
		"the time runs out":              {Given: kept, When: rulestest.Answer{Effect: "keep"}, Then: ends, Owes: release},
		"a deletion ends the keep":       {Given: kept, When: protocol.DeletePod{Key: podKey}, Then: rulestest.History{deleting}.And(ends...)},
		"so does a reclaimed cell":       {Given: kept, When: protocol.Evict{Claim: claim, Reclaimed: true}, Then: ends},
		"so does a reboot":               {Given: kept, When: protocol.Missing{Claim: claim}, Then: ends},
		"so does a forced drain": {
			Given: kept, When: protocol.Vacate{Claim: claim, Cordon: events.NodeCordoned{Drain: true, Force: true}}, Then: ends,
		},
		"a report changes only the debug containers": {
			Given: kept, When: debugging, Then: rulestest.History{events.StatusReported{Revision: 3, Status: withDebugger}},
		},
		"files can be copied out": {Given: kept, When: protocol.OpenSession{Key: podKey, Session: copyOut}, Then: rulestest.History{copyOut}},
	})
}

func TestDebug(t *testing.T) {
	add := protocol.DebugPod{Key: podKey}
	add.Container.Name, add.Container.Image = "shell", "busybox"
	clash := add
	clash.Container.Name = "main"
	debugged := service.pod.DeepCopy()
	debugged.Spec.EphemeralContainers = []corev1.EphemeralContainer{add.Container}
	updated := events.PodUpdated{Pod: debugged}
	run(t, rulestest.Cases{
		"a container is added to a running pod": {Given: service.running, When: add, Then: rulestest.History{updated}},
		"a repeat changes nothing":              {Given: service.running.And(updated), When: add},
		"an apply leaves it there":              {Given: service.running.And(updated), When: protocol.UpdatePod{Pod: service.pod}},
		"a name is used once":                   {Given: service.running, When: clash, Refused: commands.AlreadyExists},
		"a waiting pod has no node":             {Given: service.waiting, When: add, Refused: commands.Conflict, Because: "not started"},
		"nor has one that has ended": {
			Given: job.running.And(succeeded...), When: add, Refused: commands.Conflict, Because: "keep-on-failure",
		},
	})
	moved := service.running.And(updated).And(move(reasonCellLost)...).And(unbound, events.NodeChosen{Claim: attempt(2)})
	if again := testRules.workload(rulestest.Fold(testRules, podKey, moved)).Pod.Spec.EphemeralContainers; len(again) > 0 {
		t.Errorf("the next cell would run %v again", again)
	}
}

func TestALease(t *testing.T) {
	l := lifeOf(podWith(never, "lease", "40s", "keep-on-failure", "1m"))
	await := rulestest.Owed{protocol.AwaitRenewal{Pod: podKey, UID: "a-1", Within: 40 * time.Second}}
	lapses := rulestest.Answer{Effect: "lease", Result: protocol.Renewal{}}
	deleted := rulestest.History{events.LeaseLapsed{}, events.DeletionRequested{GracePeriodSeconds: lapsedGrace}}
	saving := lifeOf(podWith(never, "lease", "40s", "artifacts", "/out")).running
	stopsSoon := func(grace int64) rulestest.Owed {
		const how = "the pod was deleted, and its node did not confirm the stop in time"
		return rulestest.Owed{
			protocol.Stop{Claim: claim, GracePeriodSeconds: grace}, rulestest.Timer{GracePeriod: lapsedWithin, Command: stopped{about{claim}, how}},
		}
	}
	run(t, rulestest.Cases{
		"no save is waited for": {Given: saving, When: lapses, Then: deleted, Owes: stopsSoon(lapsedGrace)},
		"nor one that a deletion has begun": {
			Given: saving.And(deleting), After: time.Minute, When: lapses, Then: deleted[:1], Owes: stopsSoon(30),
		},
		"a renewal records nothing": {
			Given: l.running, When: rulestest.Answer{Effect: "lease", Result: protocol.Renewal{Renewed: true}}, Owes: await,
		},
		"silence deletes a running pod": {Given: l.running, When: lapses, Then: deleted},
		"and a finished one":            {Given: l.running.And(succeeded...).And(unbound), When: lapses, Then: deleted.And(events.PodDeleted{})},
		"a kept cell needs no client": {
			Given: l.running.And(events.PodFinished{Phase: corev1.PodFailed}, events.CellKept{Until: rulestest.Start}),
			Owes:  rulestest.Owed{rulestest.Timer{Command: keepOver{about{claim}}}},
		},
	})
}
