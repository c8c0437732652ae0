package twin

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/access"
	"github.com/cellactor/cellactor/internal/workload"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// shown gives the facts after a twin of that status has been shown to the cluster.
func shown(t *testing.T, stage commands.Stage, status string) Facts {
	t.Helper()
	pod := parse[corev1.Pod](t, `{metadata: {name: job, uid: one}, spec: {restartPolicy: Never, containers: [{name: main, image: app}]}, status: {phase: Pending}}`)
	f := Facts{Pod: pod, Twin: owner.Manifest(pod, workload.DNS{}), Supplied: true, Now: start}
	f.Holder = f.Twin
	f.report(t, stage, status)
	pod.Status = *decide(t, f).Status
	return f
}

func (f Facts) report(t *testing.T, stage commands.Stage, status string) {
	t.Helper()
	f.Twin.ResourceVersion, f.Twin.Status = fmt.Sprint(seqOf(f.Twin)+1), *parse[corev1.PodStatus](t, status)
	f.Twin.Status.Conditions = append(f.Twin.Status.Conditions, corev1.PodCondition{Type: commands.StageCondition, Reason: string(stage)})
}

func decide(t *testing.T, f Facts) Step {
	t.Helper()
	step, err := owner.Decide(f)
	if err != nil {
		t.Fatal(err)
	}
	return step
}

func markDeleted(pod *corev1.Pod, at time.Time, grace int64) {
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(at.Add(time.Duration(grace)*time.Second))), &grace
}

const (
	pending = `{phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: ContainerCreating}}}]}`
	running = `{phase: Running, conditions: [{type: Ready, status: "True"}], containerStatuses: [{name: main, ready: true, state: {running: {}}}]}`
	done    = `{phase: Succeeded, containerStatuses: [{name: main, state: {terminated: {exitCode: 0}}}]}`
)

func TestAMissingPodHasAMinuteUnlessItRan(t *testing.T) {
	f := shown(t, commands.StageWaiting, pending)
	f.Holder, f.Twin, f.Now = nil, nil, start.Add(59*time.Second)
	same(t, "the step within the minute", decide(t, f), Step{Recheck: time.Second})
	f.Now = start.Add(time.Minute)
	same(t, "the reason after it", decide(t, f).Status.Reason, ReasonNotFound)

	f = shown(t, commands.StageRunning, running)
	f.Holder, f.Twin = nil, nil
	status := decide(t, f).Status
	same(t, "the reason of one that ran", status.Reason, ReasonNotFound)
	same(t, "its exit code", status.ContainerStatuses[0].State.Terminated.ExitCode, 137)
	same(t, "its readiness", conditionOf(status.Conditions, corev1.PodReady).Status, corev1.ConditionFalse)
}

func TestAPodThatIsBeingDeletedOrHasFinishedIsNeverNotFound(t *testing.T) {
	f := shown(t, commands.StageFinished, done)
	f.Holder, f.Twin, f.Now = nil, nil, start.Add(time.Hour)
	same(t, "the step for a finished pod", decide(t, f), Step{})

	f = shown(t, commands.StageRunning, running)
	f.Holder, f.Twin = nil, nil
	markDeleted(f.Pod, start, 30)
	if step := decide(t, f); !step.Remove || step.Status.Reason != reasonDeleted {
		t.Errorf("got %+v", step)
	}

	f = shown(t, commands.StageRunning, running)
	f.report(t, commands.StageFinished, `{phase: Failed, reason: NotFound}`)
	markDeleted(f.Pod, start, 30)
	same(t, "the reason of one that its agent has lost", decide(t, f).Status.Reason, reasonDeleted)
}

func TestOnlyAFinalRefusalFailsAPod(t *testing.T) {
	f := shown(t, commands.StageWaiting, pending)
	for code, fails := range map[commands.Code]bool{
		commands.Invalid: true, commands.Forbidden: true, commands.TooLarge: true,
		commands.Unavailable: false, commands.Internal: false, commands.Conflict: false, commands.AlreadyExists: false, "FromALaterRelease": false,
	} {
		step, final := Refused(f, commands.Refuse(code, "no"))
		same(t, string(code), final && step.Status.Phase == corev1.PodFailed, fails)
	}
	_, final := Refused(f, new(*access.ErrNoUser))
	same(t, "a refusal of the node's key is final", final, false)
}

func TestADeletionIsAskedForOnceAndHastenedOnce(t *testing.T) {
	f := shown(t, commands.StageRunning, running)
	for _, grace := range []int64{60, 5} {
		markDeleted(f.Pod, start, grace)
		same(t, "the deletion", decide(t, f).Delete, &commands.Delete{Name: "job", UID: "one", GracePeriodSeconds: &grace})
		markDeleted(f.Twin, start, grace)
		same(t, "the next", decide(t, f).Delete, nil)
	}
	markDeleted(f.Pod, start, 4)
	same(t, "one that would gain nothing", decide(t, f).Delete, nil)
}

func TestASilentCellLeavesItsPodRunningAndNotReady(t *testing.T) {
	f := shown(t, commands.StageRunning, running)
	same(t, "the step with nothing new", decide(t, f), Step{})
	f.report(t, commands.StageRunning, `{phase: Unknown, reason: NodeSilent, containerStatuses: [{name: main, state: {running: {}}}]}`)
	status := decide(t, f).Status
	same(t, "the phase", status.Phase, corev1.PodRunning)
	same(t, "the readiness", conditionOf(status.Conditions, corev1.PodReady).Status, corev1.ConditionFalse)
}

func TestEventsResumeWhereTheStatusLeftOff(t *testing.T) {
	f := shown(t, commands.StageWaiting, pending)
	f.report(t, commands.StageRunning, running)
	same(t, "where the news start", f.NewsAfter(), 1)
	f.News = []events.Commit{{Seq: 2, UID: "one"}}
	same(t, "what is told", decide(t, f).Told, f.News)
	f.News = append(f.News, events.Commit{Seq: 3, UID: "one"})
	if _, err := owner.Decide(f); !errors.Is(err, ErrBehind) {
		t.Errorf("an answer older than the log gives %v", err)
	}
}
