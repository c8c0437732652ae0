package podruntime_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

func TestAMovedVolumeIsSavedWhereItIsAndNeverLeadsToTheNode(t *testing.T) {
	b := newFilesBench(t)
	outside := t.TempDir()
	testbed.Must(t, os.WriteFile(filepath.Join(outside, "private"), nil, 0o600))
	main := b.script("main", "echo 1 > /a/b/c/f; mv /a/b /a/x; mkdir -p /a/b '"+outside+"'; ln -s '"+outside+"' /a/b/c; "+
		"echo 2 > /old/in/g; mv /old /new; mkdir -p /old/in; exit 1", corev1.VolumeMount{Name: "work", MountPath: "/old/in"})
	config := v1.Config{Env: []string{"PATH=/bin"}, Volumes: map[string]struct{}{"/a": {}, "/a/b/c": {}}}
	main.Image = b.registry.Push(t, "nested:1", testbed.Image(t, config, testbed.BusyboxLayer(t)))
	b.define(corev1.RestartPolicyNever, main)
	b.saves("/a/b/c /a/x /new /old")
	b.workload.Pod.Annotations[annotation.KeepOnFailureKey] = "30m"
	b.start()
	b.awaitSummary("Failed Error:1")
	b.wantResults(map[string]string{
		"/a/b/c": "a/b/c/", "/a/x": "a/x/ a/x/c/ a/x/c/f=1", "/new": "new/ new/in/ new/in/g=2", "/old": "old/ old/in/",
	})
	testbed.Must(t, b.copyIn(outside, "planted=1"))
	if got := b.copyOut(outside); strings.Contains(got, "private") || !strings.Contains(got, "planted") {
		t.Errorf("the copy has %q", got)
	}
	if left, err := os.ReadDir(outside); len(left) != 1 || err != nil {
		t.Errorf("the node has %v: %v", left, err)
	}
}

func TestAGlobMatchesWhatAShellWould(t *testing.T) {
	b := newFilesBench(t)
	b.define(corev1.RestartPolicyNever, b.script("main", `
		mkdir -p /o/'[d]' /store/pkg; cd /o; echo 1 > /store/real; echo 2 > /store/pkg/t.xml; echo 3 > '[id].js'; echo 4 > '[d]/page'
		ln -s /store/real a.tar; ln -s /none b.tar; ln -s /proc/version c.tar; ln -s ../store/pkg linked; ln -s . /store/pkg/loop`))
	b.saves("/o/*.tar /o/*/t.xml /o/[id].js /o/[d]/p* /o/l* /o/**/*.xml /store/pkg/**")
	b.start()
	b.awaitSummary("Succeeded Completed:0")
	b.wantResults(map[string]string{
		"/o/*.tar": "o/a.tar=1 o/b.tar>/none o/c.tar>/proc/version", "/o/*/t.xml": "o/linked/t.xml=2",
		"/o/[id].js": "o/[id].js=3", "/o/[d]/p*": "o/[d]/page=4", "/o/l*": "o/linked/ o/linked/loop>. o/linked/t.xml=2",
		"/o/**/*.xml": "", "/store/pkg/**": "store/pkg/loop>. store/pkg/t.xml=2",
	})
}

func TestWhatASidecarFlushesAtItsEndIsSaved(t *testing.T) {
	b := newFilesBench(t)
	sidecar := b.script("video", "trap 'sleep 0.3; echo -n end >> /work/v; exit' TERM; echo -n start- > /work/v; sleep 1000 & wait",
		mountAt("work"))
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	spec := b.define(corev1.RestartPolicyNever, b.script("main", "until [ -s /work/v ]; do sleep 0.01; done"))
	spec.InitContainers = []corev1.Container{sidecar}
	b.saves("/work/v")
	b.start()
	b.awaitSummary("Succeeded Completed:0")
	b.wantResults(map[string]string{"/work/v": "work/v=start-end"})
}

func TestAFileThatChangesDuringItsSaveIsReadAgain(t *testing.T) {
	b := newFilesBench(t)
	b.define(corev1.RestartPolicyNever, b.script("main", "until [ -e /work/big ]; do sleep 0.01; done"),
		b.script("other", "seq 1500000 > /work/new; mv /work/new /work/big; until [ -e /work/go ]; do sleep 0.01; done; "+
			"echo short > /work/big; echo written; until [ -e /work/end ]; do sleep 0.01; done"))
	b.saves("main:/work/big")
	asked, resume := make(chan struct{}, 1), make(chan struct{})
	b.beforeFiles = func(context.Context, files.Request) error {
		select {
		case asked <- struct{}{}:
		default:
		}
		<-resume
		return nil
	}
	touch := func(name string) { testbed.Must(t, b.copyInto("other", "/work", name+"=")) }
	b.start()
	<-asked
	touch("go")
	b.awaitPrinted("other", "written")
	close(resume)
	touch("end")
	b.awaitSummary("Succeeded Completed:0 Completed:0")
	b.wantResults(map[string]string{"/work/big": "work/big=short"})
}

func TestAResultDoesNotWaitForTheNextSave(t *testing.T) {
	b := newFilesBench(t)
	b.define(corev1.RestartPolicyNever, b.script("main", "echo 1 > /report; echo 2 > /model"))
	b.saves("/report /model")
	var seals atomic.Int32
	b.beforeFiles = func(ctx context.Context, request files.Request) error {
		if request.Op == files.Seal && seals.Add(1) > 1 {
			<-ctx.Done()
		}
		return ctx.Err()
	}
	b.start()
	b.await("the first is reported", func(corev1.PodStatus) bool { return len(b.notes.Saved) > 0 })
	b.wantResults(map[string]string{"/report": "report=1"})
}

func TestAStopEndsTheSaveOfACacheAndLeavesTheSuccess(t *testing.T) {
	b := newFilesBench(t)
	b.define(corev1.RestartPolicyNever, b.script("main", "echo 1 > /warm/new", mountAt("warm")))
	b.give("warm", podspec.CacheAttribute)
	b.beforeFiles = func(ctx context.Context, request files.Request) error {
		if request.Op == files.Offer {
			b.runtime.Stop(b.workload.Claim, 0)
			<-ctx.Done()
		}
		return ctx.Err()
	}
	b.start()
	b.awaitSummary("Succeeded Completed:0")
	b.wantResults(map[string]string{"warm": "!was stopped"})
	if !b.notes.EndedFirst {
		t.Error("the stop passes for the cause of the end")
	}
}

func TestAStoreThatKeepsFailingIsWaitedForOnlyOnce(t *testing.T) {
	b := newFilesBench(t)
	b.define(corev1.RestartPolicyNever, b.script("main", "touch /a /b"))
	b.saves("/a /b")
	var asked atomic.Bool
	b.beforeFiles = func(context.Context, files.Request) error {
		if asked.Swap(true) {
			return errors.New("asked again")
		}
		return workload.ErrStoreFails
	}
	b.start()
	b.awaitSummary("Succeeded Completed:0")
	b.wantResults(map[string]string{"/a": "!keeps failing", "/b": "!keeps failing"})
}

func TestAnEvictedPodSavesUnlessThatKeepsTheDiskFull(t *testing.T) {
	t.Run("over its limit", func(t *testing.T) {
		b := newFilesBench(t)
		main := b.script("main", "echo 1 > /a; seq 100000 > /big; sleep 1000")
		main.Resources.Limits = corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse("200Ki")}
		b.define(corev1.RestartPolicyNever, main)
		b.saves("/a")
		b.start()
		wantContains(t, b.await("it ends", final).Reason, "Evicted")
		b.wantResults(map[string]string{"/a": "a=1"})
	})
	t.Run("with no controller", func(t *testing.T) {
		t.Parallel()
		dir := smallDisk(t)
		b := newBench(t, func(o *podruntime.Options) {
			o.Dir, o.Images = filepath.Join(dir, "a", "cell", "pods"), filepath.Join(dir, "images")
		})
		b.define(corev1.RestartPolicyNever, b.container("main", "fill 32 /big", "print done", "sleep 1h"))
		b.saves("/big")
		b.storeOutage.Lock()
		b.start()
		b.awaitPrinted("main", "done")
		testbed.FillDisk(t, dir, 4<<20)
		wantContains(t, b.await("it ends", final).Reason, "Evicted")
		awaitRoom(t, dir)
		b.wantResults(map[string]string{"/big": "!disk ran short"})
	})
	t.Run("with a slow store", func(t *testing.T) {
		t.Parallel()
		dir := smallDisk(t)
		modest := cellOn(t, dir, "modest", "fill 4 /data")
		modest.awaitPrinted("main", "done")
		b := newBench(t, func(o *podruntime.Options) {
			o.Dir, o.Images = filepath.Join(dir, "a", "cell", "pods"), filepath.Join(dir, "images")
		})
		b.define(corev1.RestartPolicyNever, b.container("main", "fill 0 /a", "fill 16 /big", "print done", "sleep 1h"))
		b.saves("/a")
		delay := sync.OnceFunc(func() { time.Sleep(3 * time.Second) })
		b.beforeFiles = func(ctx context.Context, _ files.Request) error {
			delay()
			return ctx.Err()
		}
		b.start()
		b.awaitPrinted("main", "done")
		testbed.FillDisk(t, dir, 16<<20)
		wantContains(t, b.await("it ends", final).Reason, "Evicted")
		awaitRoom(t, dir)
		b.wantResults(map[string]string{"/a": "a="})
		modest.wantRunning()
	})
}
