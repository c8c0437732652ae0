package podruntime_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func quickly(o *podruntime.Options) { o.FirstBackOff = 100 * time.Millisecond }

func waitsFor(reason string) func(corev1.PodStatus) bool {
	return func(status corev1.PodStatus) bool {
		waiting := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)[0].State.Waiting
		return waiting != nil && waiting.Reason == reason && waiting.Message != ""
	}
}

func TestAFailedStartShowsBeforeItsBackOff(t *testing.T) {
	t.Parallel()
	b := newBench(t, quickly)
	main := b.container("main")
	main.Command = []string{"/missing"}
	b.run(corev1.RestartPolicyAlways, main)
	wantContains(t, b.await("the start has failed", waitsFor("RunContainerError")).ContainerStatuses[0].State.Waiting.Message, "/missing")
	b.await("it backs off", waitsFor("CrashLoopBackOff"))
}

func TestAnInitContainerThatWaitsForAVolumeIsInitializing(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.apply("volumes: [{name: v, configMap: {name: absent}}], initContainers: ["+s.shell("init", "volumeMounts: [{name: v, mountPath: /v}]",
		"true")+"]",
		s.shell("main", "", "true"))
	wantContains(t, s.await("it says why", waitsFor("PodInitializing")).InitContainerStatuses[0].State.Waiting.Message, "absent")
}

func TestAChildThatRunsOutOfMemoryIsReported(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	s := newStage(t)
	s.apply("", s.shell("main", "resources: {limits: {memory: 32Mi}}", "dd if=/dev/zero of=/dev/null bs=100M count=1 || true"))
	if ended := s.await("it ends", final).ContainerStatuses[0].State.Terminated; ended.Reason != "OOMKilled" || ended.ExitCode != 0 {
		t.Errorf("got %s with the code %d", ended.Reason, ended.ExitCode)
	}
}

func TestWhatAsksForNothingIsKilledFirst(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.apply("", s.shell("main", "", "cat /proc/self/oom_score_adj"))
	s.wantOutput("main", "1000\n")
}

func TestAPodThatOutgrowsItsEphemeralStorageIsEvicted(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]string{"/tmp/f": "Container main exceeded", "/work/f": "Pod ephemeral local storage"} {
		t.Run(path, func(t *testing.T) {
			s := newStage(t, quickly)
			s.apply("volumes: [{name: work}]",
				s.shell("main", "resources: {limits: {ephemeral-storage: 1Mi}}, volumeMounts: [{name: work, mountPath: /work}]",
					"head -c 2000000 /dev/zero >"+path+"; sleep 1000"))
			status := s.await("it ends", final)
			wantContains(t, status.Reason+": "+status.Message, "Evicted: "+want)
		})
	}
}
