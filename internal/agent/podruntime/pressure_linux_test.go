package podruntime_test

import (
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/disk"
)

// smallDisk has a floor of 16 MiB, and a threshold of 24 MiB.
func smallDisk(t *testing.T) string {
	testbed.NeedRoot(t)
	return testbed.SmallDisk(t, "size=96m,nr_inodes=8000")
}

// cellOn starts a pod in a runtime of its own, as a local cell does.
func cellOn(t *testing.T, dir, name string, steps ...string) *bench {
	b := newBench(t, func(o *podruntime.Options) {
		o.Dir, o.Images = filepath.Join(dir, name, "cell", "pods"), filepath.Join(dir, "images")
		if name == "without a cgroup" {
			o.Cgroup = cgroup.Group{}
		}
	})
	b.run(corev1.RestartPolicyAlways, b.container("main", append(steps, "print done", "sleep 1h")...))
	return b
}

func awaitRoom(t *testing.T, dir string) {
	t.Helper()
	testbed.Eventually(t, "the disk has room", func() bool {
		space, err := disk.Stat(dir)
		return err == nil && !space.Crowded()
	})
}

func (b *bench) wantRunning() {
	b.Helper()
	if !b.runtime.Busy() {
		b.Error("a pod that had no part in the pressure has ended")
	}
}

func TestOnlyTheLargestWriterOfAllCellsIsEvicted(t *testing.T) {
	for name, c := range map[string]struct{ step, resource string }{
		"in its root":      {"try flood /big", "ephemeral-storage"},
		"in a volume":      {"try flood /work/big", "ephemeral-storage"},
		"without a name":   {"try flood-hidden /big", "ephemeral-storage"},
		"without a cgroup": {"try flood-hidden /work/big", "ephemeral-storage"},
		"of empty files":   {"try litter /work", "inodes"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := smallDisk(t)
			modest := cellOn(t, dir, "modest", "fill 8 /data")
			modest.awaitPrinted("main", "done")
			hog := cellOn(t, dir, name, c.step)
			// With no controller to take the output or the status, the files still go.
			hog.outage.Lock()
			testbed.Eventually(t, "the pod ends", func() bool { return !hog.runtime.Busy() })
			awaitRoom(t, dir)
			hog.outage.Unlock()
			status := hog.await("it is evicted", final)
			wantContains(t, status.Reason+": "+status.Message, "Evicted: The node was low on resource: "+c.resource)
			modest.wantRunning()
		})
	}
}

func TestPressureFromOutsideTakesImagesThenWritersAndNoIdlePod(t *testing.T) {
	dir := smallDisk(t)
	idle, writer := cellOn(t, dir, "idle", "write /note", "await /go", "print result"), cellOn(t, dir, "writer", "fill 4 /data")
	idle.awaitSummary("Running running")
	writer.awaitPrinted("main", "done")
	unused := testbed.Image(t, v1.Config{}, testbed.Layer(t, testbed.File("zeros", 0o644, string(make([]byte, 16<<20)))))
	testbed.Must(t, idle.runtime.Pull(t.Context(), idle.registry.Push(t, "unused:1", unused), nil, nil))

	testbed.FillDisk(t, dir, 12<<20)
	awaitRoom(t, dir)
	writer.wantRunning()

	filler := testbed.FillDisk(t, dir, 0)
	if status := writer.await("it is evicted", final); status.Reason != "Evicted" {
		t.Errorf("the writer ended as %q", status.Reason)
	}
	if err := idle.runtime.Check(); err == nil {
		t.Error("a runtime under pressure would take another pod")
	}
	// The other pod goes on, and its output needs no disk.
	_, err := idle.runtime.Exec(t.Context(), idle.workload.Claim, "main", workload.Command{Args: []string{"probe", "fill 0 /go"}},
		workload.Stdio{Stdout: os.Stderr, Stderr: os.Stderr})
	testbed.Must(t, err)
	idle.awaitPrinted("main", "result")
	testbed.Must(t, os.Remove(filler))
	testbed.Must(t, idle.runtime.Check())
	idle.wantRunning()
}
