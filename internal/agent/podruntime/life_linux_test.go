package podruntime_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const (
	never     = corev1.RestartPolicyNever
	onFailure = corev1.RestartPolicyOnFailure
	always    = corev1.RestartPolicyAlways
)

func TestAPodRunsOnceHoweverOftenItIsStarted(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.define(never, b.container("main", "write /work/runs once", "cat /work/runs"))
	testbed.Must(t, b.runtime.Check())
	testbed.Must(t, b.runtime.Prepare(t.Context(), b.workload))
	if b.runtime.Has(b.workload.Claim) || b.registry.Requests("GET /v2/probe") > 0 {
		t.Error("Prepare began to run the pod")
	}
	b.start()
	b.start()
	b.awaitSummary("Pending ContainerCreating")
	running := b.awaitSummary("Running running")
	if c := running.ContainerStatuses[0]; !c.Ready || !*c.Started || c.ContainerID != b.runID(c.Name, 0) || running.PodIP == "" {
		t.Errorf("a running pod has the status %+v", running)
	}
	wantContains(t, running.ContainerStatuses[0].ImageID, b.registry.Host+"/probe@sha256:")
	b.awaitSummary("Succeeded Completed:0")
	b.start()
	b.wantPrinted("main", 0, "once\n")
	if !b.runtime.Has(b.workload.Claim) {
		t.Error("the runtime let go of a pod that was not removed")
	}

	b.remove()
	if err := b.runtime.Start(t.Context(), b.workload); fault.ClassOf(err) != fault.Cell || b.runtime.Has(b.workload.Claim) {
		t.Errorf("Start after Remove = %v", err)
	}
}

func TestHowContainersEnd(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	missing := b.container("missing")
	missing.Command = []string{"/missing"}
	b.run(never, b.container("seven", "eprint oops", "exit 7"), missing, b.container("many", "seq 200000"))
	status := b.awaitSummary("Failed Error:7 StartError:128 Completed:0")
	wantContains(t, status.ContainerStatuses[1].State.Terminated.Message, "/missing")
	b.wantPrinted("seven", 0, "oops\n")
	b.wantPrinted("missing", 0, "")
	b.wantPrinted("many", 0, seq(200000))
	for _, chunk := range b.chunks {
		if chunk.Marks[0].Stderr != (chunk.Container == "seven") {
			t.Errorf("a chunk of %s is marked %+v", chunk.Container, chunk.Marks[0])
		}
	}
}

func seq(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintln(&text, i+1)
	}
	return text.String()
}

func TestARestartGetsAFreshRootAndKeepsItsVolumes(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.define(onFailure, b.container("main", "write /runs x", "cat /runs", "once /work/tried exit 1", "print second"))
	b.workload.Restarts = map[string]int32{"main": 4}
	b.start()
	c := b.awaitSummary("Succeeded Completed:0").ContainerStatuses[0]
	if last := c.LastTerminationState.Terminated; c.RestartCount != 5 || c.State.Terminated.ContainerID != b.runID(c.Name, 1) ||
		last.ContainerID != b.runID(c.Name, 0) || last.ExitCode != 1 {
		t.Errorf("the status is %+v", c)
	}
	b.wantPrinted("main", 0, "x\n")
	b.wantPrinted("main", 1, "x\nsecond\n")
}

func TestAStopEndsABackOff(t *testing.T) {
	t.Parallel()
	b := newBench(t, func(o *podruntime.Options) { o.FirstBackOff = 0 })
	b.run(always, b.container("main", "exit 2"))
	c := b.awaitSummary("Running CrashLoopBackOff").ContainerStatuses[0]
	wantContains(t, c.State.Waiting.Message, "back-off 10s")
	if c.RestartCount != 1 {
		t.Errorf("the back-off began after %d restarts, want 1", c.RestartCount)
	}
	b.runtime.Stop(b.workload.Claim, time.Hour)
	b.awaitSummary("Failed Error:2")
}

func TestAStopAmidRestartsEndsThePodForGood(t *testing.T) {
	t.Parallel()
	b := newBench(t, func(o *podruntime.Options) { o.FirstBackOff = time.Nanosecond })
	b.run(always, b.container("a", "exit 0"), b.container("b", "exit 0"))
	b.await("a has restarted twice", func(s corev1.PodStatus) bool { return s.ContainerStatuses[0].RestartCount == 2 })
	b.runtime.Stop(b.workload.Claim, time.Hour)
	b.await("it ends", final)
}

func TestStopSignalsAndThenKills(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	custom := b.container("custom", "print up", "trap")
	custom.Image = b.registry.Push(t, "custom:1",
		testbed.Image(t, v1.Config{Entrypoint: []string{"probe"}, StopSignal: "SIGUSR1"}, testbed.ProbeLayer(t)))
	b.run(always, b.container("polite", "print up", "trap"), custom, b.container("deaf", "print up", "sleep 1h"))
	for _, name := range []string{"polite", "custom", "deaf"} {
		b.awaitPrinted(name, "up")
	}
	b.runtime.Stop(b.workload.Claim, time.Hour)
	b.awaitSummary("Running Completed:0 Completed:0 running")
	b.wantPrinted("polite", 0, "up\nterminated\n")
	b.wantPrinted("custom", 0, "up\nuser defined signal 1\n")
	b.runtime.Stop(b.workload.Claim, 50*time.Millisecond)
	b.runtime.Stop(b.workload.Claim, time.Hour)
	b.awaitSummary("Failed Completed:0 Completed:0 Error:137")
}

func TestAStopThatOvertakesTheStartLetsNothingRun(t *testing.T) {
	t.Parallel()
	for _, prepared := range []bool{false, true} {
		t.Run(fmt.Sprint("prepared=", prepared), func(t *testing.T) {
			b := newBench(t)
			b.define(always, b.container("main", "print ran"))
			if prepared {
				testbed.Must(t, b.runtime.Prepare(t.Context(), b.workload))
			}
			b.runtime.Stop(b.workload.Claim, time.Hour)
			b.start()
			b.awaitSummary("Failed ContainerStatusUnknown:137")
			b.remove()
			if len(b.chunks) > 0 {
				t.Error("the container ran")
			}
		})
	}
}

func TestAnOutageHoldsUpNoContainerAndLosesNothing(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.outage.Lock()
	b.run(onFailure, b.container("main", "seq 500000", "once /work/tried exit 1", "write /work/done"))
	testbed.Eventually(t, "the second run is done", func() bool {
		done, _ := filepath.Glob(filepath.Join(b.options.Dir, "*/volumes/*/done"))
		return len(done) > 0
	})
	b.outage.Unlock()
	b.awaitSummary("Succeeded Completed:0")
	b.wantPrinted("main", 0, seq(500000))
	b.wantPrinted("main", 1, seq(500000))
}

func TestRemoveInAnOutageStillLeavesNothing(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.run(never, b.container("main", "print one", "await /work/go", "print two", "write /work/done", "sleep 1h"))
	b.awaitPrinted("main", "one")
	b.outage.Lock()
	volumes, _ := filepath.Glob(filepath.Join(b.options.Dir, "*/volumes/*"))
	testbed.Must(t, os.WriteFile(filepath.Join(volumes[0], "go"), nil, 0o644))
	testbed.Eventually(t, "more is printed", func() bool {
		_, err := os.Stat(filepath.Join(volumes[0], "done"))
		return err == nil
	})
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	testbed.Must(t, b.runtime.Remove(ctx, b.workload.Claim))
	if last := b.statuses[len(b.statuses)-1]; final(last) {
		t.Errorf("%s overtook the output", summary(last))
	}
}

func TestAContainerSaysWhyItWaits(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	with := func(name, image string, policy corev1.PullPolicy) corev1.Container {
		return corev1.Container{Name: name, Image: image, ImagePullPolicy: policy}
	}
	push := func(tag string, config v1.Config, extra ...testbed.Entry) string {
		return b.registry.Push(t, tag, testbed.Image(t, config, testbed.Layer(t, extra...)))
	}
	command := []string{"probe"}
	b.run(never,
		with("late", b.registry.Host+"/late:1", corev1.PullIfNotPresent),
		with("never", b.probe, corev1.PullNever),
		with("invalid", "Not An Image", corev1.PullAlways),
		with("idle", push("idle:1", v1.Config{}), corev1.PullAlways),
		with("stranger", push("stranger:1", v1.Config{Cmd: command, User: "nobody"}), corev1.PullAlways),
		with("odd", push("odd:1", v1.Config{Cmd: command}, testbed.Dir("etc/passwd", 0o755)), corev1.PullAlways),
	)
	const others = " InvalidImageName CreateContainerError CreateContainerError CreateContainerError"
	b.await("the pull has failed", func(s corev1.PodStatus) bool { return strings.HasPrefix(summary(s), "Pending ErrImagePull") })
	status := b.awaitSummary("Pending ImagePullBackOff ErrImageNeverPull" + others)
	for i, cause := range []string{"late:1", "Never", "Not An Image", "no command", "nobody", "/etc/passwd"} {
		wantContains(t, status.ContainerStatuses[i].State.Waiting.Message, cause)
	}

	b.registry.Push(t, "late:1", testbed.ProbeImage(t))
	testbed.Must(t, b.runtime.Pull(t.Context(), b.probe, nil, nil))
	b.awaitSummary("Pending Completed:0 Completed:0" + others)
	b.runtime.Stop(b.workload.Claim, time.Hour)
	b.awaitSummary("Failed Completed:0 Completed:0" + strings.Repeat(" ContainerStatusUnknown:137", 4))
}
