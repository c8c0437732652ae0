package podruntime_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/agent/podruntime/network"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/files/filestest"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// The tests mostly wait, so more run at once than there are cores. Those that change the
// machine's network or files, or that depend on timing, do not run in parallel.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // The command line, which is parsed later, wins.
	os.Exit(testbed.Isolate(m))
}

const attempt = 3

// A bench is a runtime with one pod, and the observer of that pod.
type bench struct {
	*testing.T
	runtime  *podruntime.Runtime
	options  podruntime.Options
	registry *testbed.Registry
	probe    string
	workload workload.Workload
	// kept allows reports of ephemeral containers after the end.
	kept bool

	// outage, while held, keeps Output from returning.
	outage sync.RWMutex
	// store is a fake one. storeOutage, while held, keeps Files from returning.
	store       filestest.Memory
	storeOutage sync.RWMutex
	// beforeFiles, if set, may hold up or fail a request.
	beforeFiles func(context.Context, files.Request) error

	mu       sync.Mutex
	statuses []corev1.PodStatus
	notes    workload.Notes
	chunks   []output.Chunk
	// printedAtEnd is each run's output when a status first showed it as ended.
	printedAtEnd map[string]string
}

func newBench(t *testing.T, adjust ...func(*podruntime.Options)) *bench {
	b := newBareBench(t, adjust...)
	b.probe = b.registry.PushProbe(t)
	return b
}

// newBareBench has no image, and so needs no compiler.
func newBareBench(t *testing.T, adjust ...func(*podruntime.Options)) *bench {
	testbed.NeedContainers(t)
	b := &bench{T: t, registry: testbed.NewRegistry(t), printedAtEnd: map[string]string{}}
	// Commas and colons mean something in mount options.
	dir, name := filepath.Join(t.TempDir(), "a, b:c"), "cellactor-test-"+uuid.NewString()
	b.options = podruntime.Options{
		Dir: filepath.Join(dir, "pods"), Images: filepath.Join(dir, "images"), Name: name,
		Cgroup: cgroup.Find().Child(name), Network: network.Routed, Observer: b, FirstBackOff: 100 * time.Millisecond,
	}
	for _, f := range adjust {
		f(&b.options)
	}
	var err error
	b.runtime, err = podruntime.New(b.options)
	testbed.Must(t, err)
	t.Cleanup(func() {
		b.remove()
		testbed.Must(t, b.options.Cgroup.Remove())
		b.checkNothingFollowsTheEnd()
		if t.Failed() && len(b.statuses) > 0 {
			t.Logf("the last status: %+v", b.statuses[len(b.statuses)-1].ContainerStatuses)
		}
	})
	return b
}

func (b *bench) container(name string, steps ...string) corev1.Container {
	return corev1.Container{Name: name, Image: b.probe, ImagePullPolicy: corev1.PullIfNotPresent, Args: steps}
}

// define makes a pod whose containers share an emptyDir at /work.
func (b *bench) define(policy corev1.RestartPolicy, containers ...corev1.Container) *corev1.PodSpec {
	for i := range containers {
		containers[i].VolumeMounts = append(containers[i].VolumeMounts, corev1.VolumeMount{Name: "work", MountPath: "/work"})
	}
	b.workload = workload.Workload{
		Claim: events.Claim{Namespace: "default", Pod: "web", UID: "u", Attempt: attempt, Slot: "workload"},
		Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.PodSpec{
			RestartPolicy: policy, Containers: containers,
			Volumes: []corev1.Volume{{Name: "work", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		}},
	}
	return &b.workload.Pod.Spec
}

func (b *bench) start() {
	b.Helper()
	testbed.Must(b.T, b.runtime.Start(b.Context(), b.workload))
}

func (b *bench) run(policy corev1.RestartPolicy, containers ...corev1.Container) {
	b.Helper()
	b.define(policy, containers...)
	b.start()
}

// remove also checks that nothing is left.
func (b *bench) remove() {
	b.Helper()
	testbed.Must(b.T, b.runtime.Remove(context.Background(), b.workload.Claim))
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	testbed.Must(b.T, err)
	if strings.Contains(string(mounts), filepath.Dir(filepath.Dir(b.options.Dir))) {
		b.Errorf("mounts are left:\n%s", mounts)
	}
	for _, dir := range append([]string{b.options.Dir}, b.options.Cgroup.Dirs...) {
		if left, _ := filepath.Glob(filepath.Join(dir, "pod*")); len(left) > 0 {
			b.Errorf("left behind: %v", left)
		}
	}
}

func (b *bench) Status(_ events.Claim, report workload.Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := report.PodStatus
	b.notes.Pulls = report.Pulls // A pull alone is no reason for a report.
	if n := len(b.statuses); n > 0 && reflect.DeepEqual(workload.Status{PodStatus: b.statuses[n-1], Notes: b.notes}, report) {
		b.Errorf("%s was reported twice", summary(status))
	}
	b.notes = report.Notes
	b.statuses = append(b.statuses, status)
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		for _, ended := range []*corev1.ContainerStateTerminated{c.State.Terminated, c.LastTerminationState.Terminated} {
			if ended == nil {
				continue
			}
			if _, seen := b.printedAtEnd[c.Name+ended.ContainerID]; !seen {
				b.printedAtEnd[c.Name+ended.ContainerID] = b.join(c.Name, ended.ContainerID)
			}
		}
	}
}

func (b *bench) Output(ctx context.Context, _ events.Claim, chunk output.Chunk) error {
	for !b.outage.TryRLock() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
	defer b.outage.RUnlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.chunks = append(b.chunks, chunk)
	return nil
}

func (b *bench) Files(ctx context.Context, _ events.Claim, request files.Request) (files.Response, error) {
	if b.beforeFiles != nil {
		if err := b.beforeFiles(ctx, request); err != nil {
			return files.Response{}, err
		}
	}
	for !b.storeOutage.TryRLock() {
		select {
		case <-ctx.Done():
			return files.Response{}, ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
	defer b.storeOutage.RUnlock()
	return b.store.Call(ctx, request)
}

// Values finds nothing, now or later.
func (b *bench) Values(ctx context.Context, _ events.Claim, _ events.Key, known uint64) (workload.Values, error) {
	if known != 0 {
		<-ctx.Done()
	}
	return workload.Values{Revision: 1}, ctx.Err()
}

func (b *bench) join(container, containerID string) string {
	var text strings.Builder
	for _, chunk := range b.chunks {
		if chunk.Container == container && chunk.Run.Has(containerID) {
			text.Write(chunk.Data)
		}
	}
	return text.String()
}

func (b *bench) runID(container string, number int) string {
	return output.Run{Attempt: attempt, Number: number}.ContainerID(b.workload.Claim.UID, container)
}

// wantPrinted also holds the runtime to its duty to hand over output first.
func (b *bench) wantPrinted(container string, number int, want string) {
	b.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if got := b.printedAtEnd[container+b.runID(container, number)]; got != want {
		b.Errorf("when run %d of %s was shown as ended it had printed %d bytes:\n%.2000s\nwant %d:\n%.2000s", number, container, len(got), got,
			len(want), want)
	}
}

func (b *bench) awaitPrinted(container, want string) {
	b.Helper()
	testbed.Eventually(b.T, container+" prints "+want, func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return strings.Contains(b.join(container, b.runID(container, 0)), want)
	})
}

// await gives the first status, past or future, of which holds is true.
func (b *bench) await(what string, holds func(corev1.PodStatus) bool) (found corev1.PodStatus) {
	b.Helper()
	testbed.Eventually(b.T, what, func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		if i := slices.IndexFunc(b.statuses, holds); i >= 0 {
			found = b.statuses[i]
			return true
		}
		if n := len(b.statuses); n > 0 && final(b.statuses[n-1]) {
			b.Fatalf("the pod ended before %s: %s\n%s", what, summary(b.statuses[n-1]), b.printedAtEnd)
		}
		return false
	})
	return found
}

func (b *bench) awaitSummary(want string) corev1.PodStatus {
	b.Helper()
	return b.await("it is "+want, func(status corev1.PodStatus) bool { return summary(status) == want })
}

func (b *bench) checkNothingFollowsTheEnd() {
	if i := slices.IndexFunc(b.statuses, final); i >= 0 && i != len(b.statuses)-1 && !b.kept {
		b.Errorf("%s followed %s", summary(b.statuses[i+1]), summary(b.statuses[i]))
	}
}

func final(status corev1.PodStatus) bool {
	return status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed
}

// summary is the phase and each container's state, as in "Failed Error:7 Completed:0".
func summary(status corev1.PodStatus) string {
	words := []string{string(status.Phase)}
	for _, c := range status.ContainerStatuses {
		switch state := c.State; {
		case state.Waiting != nil:
			words = append(words, state.Waiting.Reason)
		case state.Running != nil:
			words = append(words, "running")
		default:
			words = append(words, fmt.Sprintf("%s:%d", state.Terminated.Reason, state.Terminated.ExitCode))
		}
	}
	return strings.Join(words, " ")
}

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}
