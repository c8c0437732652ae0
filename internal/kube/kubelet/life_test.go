package kubelet

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var (
	epoch     = time.Unix(1_700_000_000, 0)
	queued    = Member{Container: NewContainer(corev1.Container{Name: "main"}, 0)}
	creating  = Member{Container: queued.Container, Stage: Active}
	hooked    = Member{Container: queued.Container, Stage: Held}
	running   = Member{Container: queued.Run("first", "image", epoch), Stage: Active}
	starting  = Member{Container: running.Probed(false, false), Stage: Active}
	completed = Member{Container: running.End(Exit{}), Stage: Finished}
	failed    = Member{Container: running.End(Exit{Code: 1}), Stage: Finished}
	backedOff = Member{Container: failed.Wait(CrashLoopBackOff, ""), Stage: Active}
)

func (m Member) as(role Role) Member {
	m.Role = role
	return m
}

func (m Member) finished() Member {
	m.Stage = Finished
	return m
}

func live(members ...Member) Pod {
	return Pod{Members: members, Address: "10.0.0.2", StartTime: epoch}
}

func stopping(members ...Member) Pod {
	p := live(members...)
	p.Stopping = true
	return p
}

func TestWhatFollowsFromAPodsContainers(t *testing.T) {
	const none = -1
	for name, c := range map[string]struct {
		pod   Pod
		phase corev1.PodPhase
		next  int
		done  bool
	}{
		"new":                        {live(queued, queued), "Pending", 0, false},
		"one is being made":          {live(creating, queued), "Pending", 1, false},
		"one is in postStart":        {live(hooked, queued), "Pending", none, false},
		"one failed, one to start":   {live(failed, creating), "Pending", none, false},
		"one failed, one runs":       {live(failed, running), "Running", none, false},
		"in back-off":                {live(backedOff), "Running", none, false},
		"init runs":                  {live(running.as(Init), queued), "Pending", none, false},
		"init in back-off":           {live(backedOff.as(Init), queued), "Pending", none, false},
		"init completed":             {live(completed.as(Init), queued.as(Init), queued), "Pending", 1, false},
		"init failed for good":       {live(running.as(Sidecar), failed.as(Init), queued), "Pending", none, true},
		"sidecar is not started":     {live(starting.as(Sidecar), queued), "Pending", none, false},
		"sidecar is started":         {live(running.as(Sidecar), queued), "Pending", 1, false},
		"sidecar crashes later":      {live(backedOff.as(Sidecar), running), "Running", none, false},
		"only a sidecar is left":     {stopping(running.as(Sidecar), completed), "Running", none, true},
		"sidecar failed at the end":  {stopping(failed.as(Sidecar), completed), "Succeeded", none, true},
		"init failed, all ended":     {stopping(failed.as(Init), queued), "Failed", none, true},
		"one of two failed":          {stopping(completed, failed), "Failed", none, true},
		"stopped, still running":     {stopping(running), "Running", none, false},
		"stopped in back-off":        {stopping(backedOff.finished()), "Failed", none, true},
		"stopped before the start":   {stopping(queued), "Failed", none, false},
		"a clean exit past deadline": {Pod{Members: []Member{completed}, Stopping: true, Expired: true}, "Failed", none, true},
	} {
		next, due := c.pod.Next()
		if !due {
			next = none
		}
		if phase, done := c.pod.Phase(), c.pod.Done(); phase != c.phase || next != c.next || done != c.done {
			t.Errorf("%s: phase %s, next %d, done %t; want %s, %d, %t", name, phase, next, done, c.phase, c.next, c.done)
		}
	}
}

func TestSidecarsStopLastAndInReverse(t *testing.T) {
	side := running.as(Sidecar)
	for i, c := range []struct {
		pod  Pod
		want []bool
	}{
		{stopping(side, side, running, running), []bool{false, false, true, true}},
		{stopping(side, side, completed), []bool{false, true, true}},
		{stopping(side, failed.as(Sidecar), queued), []bool{true, true, true}},
		{live(side, running), []bool{true, true}},
	} {
		for index, want := range c.want {
			if got := c.pod.MaySignal(index); got != want {
				t.Errorf("case %d: container %d may be signalled: %t", i, index, got)
			}
		}
	}
}

func TestRestarts(t *testing.T) {
	for _, c := range []struct {
		role  Role
		cause Cause
		code  int32
		under string
	}{
		{Regular, Exited, 0, "Always"},
		{Regular, Exited, 1, "Always OnFailure"},
		{Regular, Unhealthy, 0, "Always OnFailure"},
		{Regular, Replaced, 0, "Always OnFailure Never"},
		{Init, Exited, 0, ""},
		{Init, Exited, 1, "Always OnFailure"},
		{Sidecar, Exited, 0, "Always OnFailure Never"},
	} {
		for _, policy := range []corev1.RestartPolicy{"Always", "OnFailure", "Never"} {
			if got := Restarts(policy, c.role, c.cause, c.code); got != strings.Contains(c.under, string(policy)) {
				t.Errorf("%+v under %s: %t", c, policy, got)
			}
		}
	}
}

func conditionOf(status corev1.PodStatus, kind corev1.PodConditionType) corev1.PodCondition {
	return status.Conditions[slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })]
}

func TestConditions(t *testing.T) {
	gated := live(running)
	gated.Gates = []corev1.PodReadinessGate{{ConditionType: "example.com/open"}}
	for want, pod := range map[string]Pod{
		"False/ContainersNotInitialized False/ContainersNotReady": live(running.as(Init), queued),
		"True/ True/":                                    live(completed.as(Init), running.as(Sidecar), running),
		"True/ False/ContainersNotReady":                 live(backedOff.as(Sidecar), running),
		"True/ False/ReadinessGatesNotReady":             gated,
		"True/PodCompleted False/PodCompleted":           stopping(failed.as(Sidecar), completed),
		"False/ContainersNotInitialized False/PodFailed": stopping(failed.as(Init), queued),
	} {
		status := pod.Status(corev1.PodStatus{}, epoch)
		initialized, ready := conditionOf(status, corev1.PodInitialized), conditionOf(status, corev1.PodReady)
		if got := fmt.Sprintf("%s/%s %s/%s", initialized.Status, initialized.Reason, ready.Status, ready.Reason); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestConditionsKeepTheTimeOfTheirLastChange(t *testing.T) {
	var status corev1.PodStatus
	for i, step := range []struct {
		pod  Pod
		want string
	}{
		{live(creating), "False ContainersNotReady 0"}, {live(running), "True  1"}, {live(running), "True  1"},
		{stopping(completed), "False PodCompleted 3"},
	} {
		status = step.pod.Status(status, epoch.Add(time.Duration(i)*time.Second))
		ready := conditionOf(status, corev1.PodReady)
		got := fmt.Sprintf("%s %s %.0f", ready.Status, ready.Reason, ready.LastTransitionTime.Sub(epoch).Seconds())
		if got != step.want || !status.StartTime.Time.Equal(epoch) {
			t.Errorf("step %d: Ready is %q since %s, want %q", i, got, status.StartTime, step.want)
		}
	}
}

func TestAbandonUndoesABackOff(t *testing.T) {
	second := backedOff.Run("second", "image", epoch).End(Exit{Code: 2})
	if got := second.Wait(CrashLoopBackOff, "").Wait(ErrImagePull, "").Abandon(); !reflect.DeepEqual(got.Status, second.Status) {
		t.Errorf("got %+v, want %+v", got.Status, second.Status)
	}
	if s := second.Status; s.RestartCount != 1 || s.LastTerminationState.Terminated.ContainerID != "first" {
		t.Errorf("after two runs: %+v", s)
	}
}

func TestFirstProbe(t *testing.T) {
	for _, c := range []struct {
		kind             ProbeKind
		delay, age, want int32
	}{
		{Readiness, 0, 0, 0}, {Readiness, 5, 1, 4}, {Readiness, 5, 30, 0},
		{Startup, 0, 0, 10}, {Liveness, 10, 1, 9}, {Liveness, 15, 0, 20}, {Liveness, 0, 33, 7},
	} {
		if got := FirstProbe(c.kind, &corev1.Probe{InitialDelaySeconds: c.delay, PeriodSeconds: 10}, Seconds(c.age)); got != Seconds(c.want) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestAVerdictTakesEnoughResultsInARow(t *testing.T) {
	const results, want = "--+----++-+++", "     --" + " +  ++"
	var streak Streak
	var got strings.Builder
	for _, result := range results {
		if !streak.Add(&corev1.Probe{SuccessThreshold: 2, FailureThreshold: 3}, result == '+') {
			result = ' '
		}
		got.WriteRune(result)
	}
	if got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}

func TestProbeSettings(t *testing.T) {
	spec := corev1.Container{Env: []corev1.EnvVar{{Name: "A", Value: "a"}}, Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 80}}}
	if got := ProbeCommand(spec, []string{"$(A)", "$(date)"}); !slices.Equal(got, []string{"a", "$(date)"}) {
		t.Errorf("the command is %q", got)
	}
	for port, want := range map[intstr.IntOrString]int{intstr.FromInt32(1): 1, intstr.FromString("http"): 80, intstr.FromString("other"): 0} {
		if got, err := Port(spec, port); got != want || (err != nil) != (want == 0) {
			t.Errorf("port %s is %d, %v", &port, got, err)
		}
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(math.MaxInt64))}}
	if got := Grace(pod, &corev1.Probe{}); got < 24*time.Hour {
		t.Errorf("the longest grace is %s", got)
	}
	if got := Grace(pod, &corev1.Probe{TerminationGracePeriodSeconds: new(int64(3))}); got != 3*time.Second {
		t.Errorf("a probe's own grace is %s", got)
	}
}

func TestTerminationMessage(t *testing.T) {
	const file, fallback = corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError
	for name, c := range map[string]struct {
		policy             corev1.TerminationMessagePolicy
		code               int
		file, output, want string
	}{
		"the file":         {fallback, 1, "why", "log", "why"},
		"no fallback":      {file, 1, "", "log", ""},
		"success":          {fallback, 0, "", "log", ""},
		"the output":       {fallback, 1, "", "a\nb", "a\nb"},
		"80 lines":         {fallback, 1, "", "old\n" + strings.Repeat("x\n", 80), strings.Repeat("x\n", 80)},
		"a share of 12KiB": {file, 0, strings.Repeat("x", 4096), "", strings.Repeat("x", 3072)},
		"not text":         {file, 0, "a\xff", "", "a\uFFFD"},
	} {
		if got := TerminationMessage(c.policy, c.code, []byte(c.file), []byte(c.output), 4); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
