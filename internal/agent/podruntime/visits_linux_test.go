package podruntime_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime/image"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

func (b *bench) debug(c corev1.Container, target string) {
	b.workload.Pod = b.workload.Pod.DeepCopy()
	b.workload.Revision++
	spec := &b.workload.Pod.Spec
	added := corev1.EphemeralContainer{EphemeralContainerCommon: corev1.EphemeralContainerCommon(c), TargetContainerName: target}
	spec.EphemeralContainers = append(spec.EphemeralContainers, added)
	b.runtime.Update(b.workload)
}

// awaitDebugged gives the first status in which an ephemeral container has ended.
func (b *bench) awaitDebugged(index int) (found corev1.PodStatus) {
	b.Helper()
	testbed.Eventually(b.T, "the ephemeral container ends", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		found = b.statuses[len(b.statuses)-1]
		return len(found.EphemeralContainerStatuses) > index && found.EphemeralContainerStatuses[index].State.Terminated != nil
	})
	return found
}

func (b *bench) wantDebugOutput(container, want string) {
	b.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if got := b.join(container, b.runID(container, 0)); got != want {
		b.Errorf("%s printed %q, want %q", container, got, want)
	}
}

func (b *bench) copyIn(path string, words ...string) error { return b.copyInto("main", path, words...) }

func (b *bench) copyInto(container, path string, words ...string) error {
	var archive bytes.Buffer
	testbed.Must(b.T, filetree.WriteTar(&archive, treeOf(words...)))
	return b.runtime.CopyIn(b.Context(), b.workload.Claim, container, path, &archive)
}

func (b *bench) copyOut(path string) string {
	var archive bytes.Buffer
	if err := b.runtime.CopyOut(b.Context(), b.workload.Claim, "main", path, &archive); err != nil {
		return "error: " + err.Error()
	}
	return wordsOf(session.ReadArchive(&archive))
}

func TestAFailedPodIsKeptForCopiesAndDebugging(t *testing.T) {
	b := newFilesBench(t)
	b.kept = true
	b.define(corev1.RestartPolicyNever, b.script("main", "echo layer > /a; echo volume > /work/b; exit 3"))
	b.workload.Pod.Annotations = map[string]string{annotation.KeepOnFailureKey: "30m"}
	b.start()
	b.awaitSummary("Failed Error:3")
	testbed.Must(t, b.copyIn("/work", "c=copied"))
	b.debug(b.script("look", "cat /target/a /target/work/b /target/work/c; echo 1 > /target/work/d; exit 5"), "main")
	status := b.awaitDebugged(0)
	b.wantDebugOutput("look", "layer\nvolume\ncopied")
	if code := status.EphemeralContainerStatuses[0].State.Terminated.ExitCode; summary(status) != "Failed Error:3" || code != 5 {
		t.Errorf("the pod is %s, and the ephemeral container exited with %d", summary(status), code)
	}
	if got := b.copyOut("/work"); got != "work/ work/b=volume work/c=copied work/d=1" || b.runtime.Busy() {
		t.Errorf("the copy is %q, and busy is %v", got, b.runtime.Busy())
	}
	b.debug(b.script("linger", "sleep 1000"), "main")
}

func TestVisitsToARunningPod(t *testing.T) {
	b := newFilesBench(t)
	outside := t.TempDir()
	main := asUser(1000, b.script("main", "ln -s '"+outside+"' /work/escape; echo up; until [ -e /work/end ]; do sleep 0.02; done",
		corev1.VolumeMount{Name: "work", MountPath: "/frozen", ReadOnly: true}))
	main.WorkingDir = "/work"
	b.run(corev1.RestartPolicyNever, main)
	b.awaitPrinted("main", "up")

	testbed.Must(t, b.copyIn("/work/new", "dir/", "dir/a=1"))
	testbed.Must(t, b.copyIn("/work/new", "dir/", "dir/a=2"))
	testbed.Must(t, b.copyIn("new", "./", "b=3"))
	testbed.Must(t, b.copyIn("/work/new/a", "other=4"))
	for path, want := range map[string]string{
		"/work/new": "new/ new/a=4 new/b=3 new/dir/ new/dir/a=2", "new/dir/.": "./ a=2", "/frozen/new/b": "b=3",
		"/work/escape": `error: "/work/escape" does not exist in the container`,
	} {
		if got := b.copyOut(path); got != want {
			t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
	var whole bytes.Buffer
	testbed.Must(t, filetree.WriteTar(&whole, treeOf("a=1")))
	whole.Truncate(whole.Len() - 1024)
	for want, err := range map[string]error{
		"read-only": b.copyIn("/frozen", "a=1"), "does not exist": b.copyIn("/work/escape/a", "a=1"), "never": b.copyIn("/dev", "a=1"),
		"over the file": b.copyIn("/work/new/a", "dir/"), "no directory": b.copyIn("/work/none/", "a=1"),
		"in the place": b.copyIn("/work", "escape/a=1"), "cut short": b.runtime.CopyIn(t.Context(), b.workload.Claim, "main", "/work", &whole),
	} {
		wantContains(t, fmt.Sprint(err), want)
	}
	if left, err := os.ReadDir(outside); len(left) > 0 || err != nil {
		t.Errorf("the node has got %v: %v", left, err)
	}

	var printed bytes.Buffer
	command := workload.Command{Args: []string{"sh", "-c", "echo $A; stat -c %u a"}, Env: map[string]string{"A": "set"}, Dir: "/work/new/dir"}
	_, err := b.runtime.Exec(t.Context(), b.workload.Claim, "main", command, workload.Stdio{Stdout: &printed, Stderr: io.Discard})
	if err != nil || printed.String() != "set\n1000\n" {
		t.Errorf("the exec printed %q: %v", &printed, err)
	}

	b.debug(b.script("look", "grep -c work/end /proc/1/cmdline; touch /target/frozen/x 2>/dev/null || echo read-only; exit 1"), "main")
	if status := b.awaitDebugged(0); summary(status) != "Running running" || !status.ContainerStatuses[0].Ready {
		t.Errorf("the pod is %s", summary(status))
	}
	b.wantDebugOutput("look", "1\nread-only\n")
	b.debug(b.script("linger", "echo up; sleep 1000"), "")
	b.awaitPrinted("linger", "up")
	silent, _ := io.Pipe()
	defer silent.Close()
	stalled := make(chan error, 1)
	go func() { stalled <- b.runtime.CopyIn(t.Context(), b.workload.Claim, "main", "/work", silent) }()
	_ = b.copyIn("/work", "end=") // The pod may end before the copy does.
	if status := b.awaitSummary("Succeeded Completed:0"); status.EphemeralContainerStatuses[1].State.Terminated == nil {
		t.Error("an ephemeral container outlives its pod")
	}
	wantContains(t, (<-stalled).Error(), "ended")
	wantContains(t, b.copyOut("/work"), "are gone")
	b.kept = true
	b.debug(b.script("late", "true"), "")
	wantContains(t, b.awaitDebugged(2).EphemeralContainerStatuses[2].State.Terminated.Message, "nothing left to debug")
}

func TestACommandThatIsNotFoundLeavesFilesToLookAt(t *testing.T) {
	b := newFilesBench(t)
	b.kept = true
	spec := b.define(corev1.RestartPolicyNever, b.script("never", "true"))
	spec.InitContainers = []corev1.Container{b.script("main", "", mountAt("src"))}
	spec.InitContainers[0].Command = []string{"absent"}
	b.give("src", podspec.UploadAttribute, "a=1")
	b.saves("main:/src")
	b.workload.Pod.Annotations[annotation.KeepOnFailureKey] = "30m"
	b.start()
	b.await("it ends", final)
	b.wantResults(map[string]string{"/src": "!never started"})
	b.debug(b.script("look", "cat /target/src/a"), "main")
	b.awaitDebugged(0)
	b.wantDebugOutput("look", "1")
	b.debug(b.script("in-vain", "true"), "never")
	wantContains(t, b.awaitDebugged(1).EphemeralContainerStatuses[1].State.Terminated.Message, "has not started")
}

func TestTheLastRunKeepsItsImageWhileANewOneCannotStart(t *testing.T) {
	b := newFilesBench(t)
	main := b.script("main", "trap exit TERM; echo up; sleep 1000 & wait")
	b.run(corev1.RestartPolicyAlways, main)
	b.awaitPrinted("main", "up")
	b.workload.Pod, b.workload.Revision = b.workload.Pod.DeepCopy(), 1
	b.workload.Pod.Spec.Containers[0].Image = b.probe // It has no shell.
	b.runtime.Update(b.workload)
	b.awaitSummary("Running RunContainerError")
	wantContains(t, fmt.Sprint(image.Remove(t.Context(), b.options.Images, main.Image)), "a pod is using it")
	b.remove()
	testbed.Must(t, image.Remove(t.Context(), b.options.Images, main.Image))
}
