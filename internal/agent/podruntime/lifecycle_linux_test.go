package podruntime_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

var work = []corev1.VolumeMount{{Name: "work", MountPath: "/work"}}

func (b *bench) initContainer(name string, steps ...string) corev1.Container {
	c := b.container(name, steps...)
	c.VolumeMounts = work
	return c
}

func (b *bench) sidecar(name string, steps ...string) corev1.Container {
	c := b.initContainer(name, steps...)
	c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	return c
}

func steps(steps ...string) *corev1.ExecAction {
	return &corev1.ExecAction{Command: append([]string{"probe"}, steps...)}
}

func everySecond(handler corev1.ProbeHandler, failures int32) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: handler, PeriodSeconds: 1, TimeoutSeconds: 1, SuccessThreshold: 1, FailureThreshold: failures}
}

func (b *bench) awaitInit(want string) corev1.PodStatus {
	b.Helper()
	return b.await("its init containers are "+want, func(status corev1.PodStatus) bool {
		status.ContainerStatuses = status.InitContainerStatuses
		return summary(status) == want
	})
}

// revise updates the pod, and leaves the manifest that the runtime has as it is.
func (b *bench) revise(change func(*corev1.PodSpec)) {
	b.workload.Pod = b.workload.Pod.DeepCopy()
	b.workload.Revision++
	change(&b.workload.Pod.Spec)
	b.runtime.Update(b.workload)
}

func holds(status corev1.PodStatus, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(status.Conditions,
		func(c corev1.PodCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
}

func TestInitContainersRunInOrderUntilTheySucceed(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.define(always, b.container("main", "cat /work/log", "trap")).InitContainers = []corev1.Container{
		b.initContainer("one", "write /work/log one", "once /work/a exit 1", "once /work/b exit 1"),
		b.initContainer("two", "write /work/log two"),
	}
	b.start()
	if status := b.awaitInit("Pending CrashLoopBackOff PodInitializing"); holds(status, corev1.PodInitialized) ||
		summary(status) != "Pending PodInitializing" {
		t.Errorf("in an init container's back-off: %+v", status)
	}
	status := b.awaitSummary("Running running")
	if one := status.InitContainerStatuses[0]; !holds(status, corev1.PodInitialized) || !holds(status, corev1.PodReady) ||
		one.RestartCount != 2 || !one.Ready {
		t.Errorf("once it runs: %+v", status)
	}
	b.awaitPrinted("main", "one\none\none\ntwo\n")
}

func TestAFailedInitContainerFailsANeverPodOnceItsSidecarHasEnded(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.define(never, b.container("main")).InitContainers = []corev1.Container{
		b.sidecar("side", "write /work/up", "trap"), b.initContainer("bad", "await /work/up", "exit 3"), b.initContainer("later"),
	}
	b.start()
	if status := b.awaitInit("Failed Completed:0 Error:3 PodInitializing"); summary(status) != "Failed PodInitializing" {
		t.Error(summary(status))
	}
}

func TestSidecarsStartFirstAndStopLast(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	first := b.sidecar("first", "once /work/crashed exit 0", "sleep 300ms", "write /work/log up", "trap", "cat /work/log", "exit 9")
	first.StartupProbe = everySecond(corev1.ProbeHandler{Exec: steps("cat /work/log")}, 30)
	second := b.sidecar("second", "write /work/log second", "write /work/up", "trap", "sleep 200ms", "write /work/log down")
	b.define(never, b.container("main", "await /work/up", "write /work/log main")).InitContainers = []corev1.Container{first, second}
	b.start()
	if status := b.awaitInit("Succeeded Error:9 Completed:0"); status.InitContainerStatuses[0].RestartCount != 1 {
		t.Errorf("the first sidecar: %+v", status.InitContainerStatuses[0])
	}
	b.wantPrinted("first", 1, "terminated\nup\nsecond\nmain\ndown\n")
}

func TestReadinessFollowsItsProbe(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	c := b.shell("main", "httpd -p 8080 -h /work; sleep 1000")
	c.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}
	c.StartupProbe = everySecond(corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8080)}}, 30)
	c.ReadinessProbe = everySecond(corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromString("http")}}, 1)
	// A command that cannot be started is no verdict.
	c.LivenessProbe = everySecond(corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"/missing"}}}, 1)
	b.run(never, c)
	if status := b.awaitSummary("Running running"); *status.ContainerStatuses[0].Started {
		t.Error("it was started before its probe passed")
	}
	b.await("it is started but not ready",
		func(s corev1.PodStatus) bool { return *s.ContainerStatuses[0].Started && !holds(s, corev1.PodReady) })
	b.mustExec("touch /work/ready")
	ready := b.await("it is ready", func(s corev1.PodStatus) bool { return holds(s, corev1.PodReady) })
	b.mustExec("rm /work/ready")
	b.await("it is unready again", func(s corev1.PodStatus) bool {
		return summary(s) == "Running running" && !holds(s, corev1.PodReady) &&
			s.Conditions[2].LastTransitionTime.After(ready.Conditions[2].LastTransitionTime.Time)
	})
}

func TestAFailedProbeStopsTheContainer(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	const once = "once /work/"
	polite := b.container("polite", once+"polite trap", "try cat /pre")
	polite.LivenessProbe = everySecond(corev1.ProbeHandler{Exec: steps("sleep 1h")}, 1)
	polite.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: steps("write /pre hooked")}, StopSignal: new(corev1.SIGUSR1)}
	deaf := b.container("deaf", once+"deaf sleep 1h")
	deaf.StartupProbe = everySecond(corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: 9}}, 1)
	deaf.StartupProbe.TerminationGracePeriodSeconds = new(int64(1))
	b.define(onFailure, polite, deaf).TerminationGracePeriodSeconds = new(int64(3600))
	b.start()
	status := b.awaitSummary("Succeeded Completed:0 Completed:0")
	b.wantPrinted("polite", 0, "user defined signal 1\nhooked\n")
	for i, want := range []int32{0, 137} {
		if c := status.ContainerStatuses[i]; c.RestartCount != 1 || c.LastTerminationState.Terminated.ExitCode != want {
			t.Errorf("got %+v", c)
		}
	}
}

func TestPostStartHoldsBackWhatFollows(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	first := b.container("first", "await /work/end")
	first.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: steps("sleep 300ms", "write /work/hooked yes")}}
	failing := b.container("failing", "write /up", "trap", "once /work/failed exit 5")
	failing.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: steps("await /up", "exit 2")}}
	b.run(onFailure, first, b.container("second", "cat /work/hooked"), failing)
	b.await("the hook has failed", func(s corev1.PodStatus) bool { return strings.HasSuffix(summary(s), " PostStartHookError") })
	wantContains(t, b.awaitFailure(events.PostStartHook).Output, "exited with 2")
	b.awaitSummary("Running running Completed:0 Completed:0")
	b.wantPrinted("second", 0, "yes\n")
}

func TestAPreStopHookThatUsesUpTheGraceLeavesTwoSeconds(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	c := b.container("main", "print up", "trap", "sleep 200ms", "exit 6")
	c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 3600}}}
	b.run(always, c)
	b.awaitPrinted("main", "up")
	asked := time.Now()
	b.runtime.Stop(b.workload.Claim, 500*time.Millisecond)
	if ended := b.awaitSummary("Failed Error:6").ContainerStatuses[0].State.Terminated; ended.FinishedAt.Sub(asked) < 700*time.Millisecond {
		t.Errorf("the signal did not wait for the hook: %+v", ended)
	}
}

func TestTheDeadlineCountsFromTheFirstCell(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.define(always, b.container("main", "print up", "trap")).ActiveDeadlineSeconds = new(int64(7200))
	b.workload.StartTime = time.Now().Add(-time.Hour)
	b.start()
	b.awaitPrinted("main", "up")
	b.revise(func(spec *corev1.PodSpec) { spec.ActiveDeadlineSeconds = new(int64(3601)) })
	if status := b.awaitSummary("Failed Completed:0"); status.Reason != "DeadlineExceeded" ||
		!status.StartTime.Time.Equal(b.workload.StartTime) {
		t.Errorf("got %+v", status)
	}
}

func TestAChangedImageRestartsOnlyItsContainer(t *testing.T) {
	t.Parallel()
	b := newBench(t, func(o *podruntime.Options) { o.FirstBackOff = time.Hour })
	stuck := b.container("stuck", "trap")
	stuck.Image = b.registry.Host + "/missing:1"
	b.run(never, b.container("changed", "print up", "trap"), b.container("other", "trap"), stuck)
	b.awaitSummary("Pending running running ErrImagePull")
	b.awaitPrinted("changed", "up")
	next := b.registry.Push(t, "next:1", testbed.ProbeImage(t))
	b.revise(func(spec *corev1.PodSpec) { spec.Containers[0].Image, spec.Containers[2].Image = next, next })
	status := b.await("both run the new image", func(s corev1.PodStatus) bool {
		return summary(s) == "Running running running running" && s.ContainerStatuses[0].Image == next
	})
	for i, want := range []int32{1, 0, 0} {
		if c := status.ContainerStatuses[i]; c.RestartCount != want || (c.Image == next) == (c.Name == "other") {
			t.Errorf("got %+v", c)
		}
	}
}

func TestTerminationMessages(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	b := newBench(t)
	containers := []corev1.Container{
		b.shell("file", "seq 5000 >/dev/termination-log; echo log; exit 1"), b.shell("log", "seq 100; exit 1"), b.shell("quiet", "echo log"),
	}
	for i := range containers {
		containers[i].Image = b.registry.Host + "/app:1" // which is not run as root
		containers[i].TerminationMessagePath = "/dev/termination-log"
		containers[i].TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	}
	b.run(never, containers...)
	status := b.awaitSummary("Failed Error:1 Error:1 Completed:0")
	for i, want := range []string{seq(5000)[len(seq(5000))-4096:], strings.TrimPrefix(seq(100), seq(20)), ""} {
		if got := status.ContainerStatuses[i].State.Terminated.Message; got != want {
			t.Errorf("container %d: got %q, want %q", i, got, want)
		}
	}
}
