//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const (
	burstPods = 2000
	// A p99 needs a few hundred.
	singlePods = 500
	// warmUpPods come before them, and are not timed.
	warmUpPods = 10
)

// figures has one of each for each round.
type figures struct{ rate, jobRate, cpu, memory, private, p50, p99 []float64 }

func (f *figures) noteSingles(b *testing.B, c contender) {
	oneByOne(b, c, "warm-up", warmUpPods)
	times := oneByOne(b, c, "single", singlePods)
	f.p50, f.p99 = append(f.p50, median(times)), append(f.p99, percentile(times, 99))
}

func (f *figures) noteBurst(b *testing.B, c contender) {
	took, cpu := burst(b, c, "burst", burstPods)
	f.rate, f.cpu = append(f.rate, burstPods/took.Seconds()), append(f.cpu, millis(cpu)/burstPods)
	f.memory, f.private = append(f.memory, mebibytesOf(peakResident, c.pids()...)), append(f.private, mebibytesOf(anonymous, c.pids()...))
}

// BenchmarkAgainstKubernetes has each side in turn, started afresh for each round. The cells and the kubelets are fake.
func BenchmarkAgainstKubernetes(b *testing.B) {
	var theirs, onWarm, onNew figures
	for range *benchRounds {
		stage(b, "kubernetes", func(b *testing.B) { theirs.noteBurst(b, newRival(b)) })
		stage(b, "warm", func(b *testing.B) { onWarm.noteBurst(b, withWarmCells(b, burstPods)) })
		stage(b, "new", func(b *testing.B) { onNew.noteBurst(b, newDriver(b, cold)) })
		stage(b, "kubernetes-job", func(b *testing.B) {
			r := newRival(b)
			theirs.jobRate = append(theirs.jobRate, jobRate(r.site, r.kubectl))
		})
		stage(b, "job", func(b *testing.B) {
			d := newDriver(b, cold)
			onNew.jobRate = append(onNew.jobRate, jobRate(d.site, d.run))
		})
		stage(b, "kubernetes-singly", func(b *testing.B) { theirs.noteSingles(b, newRival(b)) })
		stage(b, "warm-singly", func(b *testing.B) { onWarm.noteSingles(b, withWarmCells(b, warmUpPods+singlePods)) })
	}
	board := newScoreboard(b, "cellactor", "Kubernetes")
	board.compare("warm fake cells: pods a second", onWarm.rate, theirs.rate, atLeast(8))
	board.compare("warm fake cells: CPU ms a pod", onWarm.cpu, theirs.cpu, atMost(1.0/5))
	board.compare("warm fake cells: peak MiB", onWarm.memory, theirs.memory, atMost(1.0/3))
	board.compare("warm fake cells: anonymous MiB at the end", onWarm.private, theirs.private, untargeted)
	board.compare("new fake cells: pods a second", onNew.rate, theirs.rate, atLeast(6))
	board.compare("new fake cells: CPU ms a pod", onNew.cpu, theirs.cpu, untargeted)
	board.compare("a Job on new fake cells: pods a second", onNew.jobRate, theirs.jobRate, atLeast(6))
	board.compare("one at a time: p50 ms", onWarm.p50, theirs.p50, atMost(0.5))
	board.compare("one at a time: p99 ms", onWarm.p99, theirs.p99, atMost(0.5))
}

func withWarmCells(b *testing.B, count int) *driver {
	d := newDriver(b, warm("fake", count))
	d.awaitIdleCells(count)
	return d
}

// A rival is a real Kubernetes control plane as a contender. Its kubelets are fakes in
// this process, which send no heartbeat, and whose CPU and memory are not counted.
type rival struct {
	*kube
	api     typedcorev1.CoreV1Interface
	started chan string
}

func newRival(b *testing.B) *rival {
	r := &rival{kube: startKube(newBareSite(b)), started: make(chan string, mostPods)}
	r.await("default", "get", "serviceaccount/default")
	config, err := clientcmd.BuildConfigFromFlags("", r.Path("admin.kubeconfig"))
	testbed.Must(b, err)
	config.ContentType, config.QPS = runtime.ContentTypeProtobuf, -1
	r.api, err = typedcorev1.NewForConfig(config)
	testbed.Must(b, err)
	r.addNodes()
	var kubelets sync.WaitGroup
	kubelets.Go(func() { r.playKubelets(b.Context()) })
	b.Cleanup(kubelets.Wait)
	oneByOne(b, r, "first", 1) // The watch has begun.
	return r
}

// addNodes adds as few as hold the pods, which is the least work for the scheduler.
func (r *rival) addNodes() {
	const podsOnANode = 110
	room := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("256Gi"),
		corev1.ResourcePods: *resource.NewQuantity(podsOnANode, resource.DecimalSI)}
	for i := range burstPods/podsOnANode + 1 {
		_, err := r.api.Nodes().Create(r.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("fake-", i)},
			Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()},
			}},
		}, metav1.CreateOptions{})
		testbed.Must(r, err)
	}
	until(r, func() error {
		if taints := r.kubectl("get", "nodes", "-o", "jsonpath={.items[*].spec.taints}").ok(); taints != "" {
			return errors.New("the nodes have the taints " + taints)
		}
		return nil
	})
}

// playKubelets makes each pod Running with one write, as soon as it is bound. A Job's pod goes straight to Succeeded.
func (r *rival) playKubelets(ctx context.Context) {
	var writes sync.WaitGroup
	defer writes.Wait()
	phases := map[string]corev1.PodPhase{}
	see := func(object any) {
		pod := object.(*corev1.Pod)
		if pod.Spec.NodeName == "" || phases[pod.Name] == pod.Status.Phase {
			return
		}
		phases[pod.Name] = pod.Status.Phase
		switch pod.Status.Phase {
		case corev1.PodRunning:
			r.started <- pod.Name
		case corev1.PodPending:
			writes.Go(func() { r.report(ctx, pod.DeepCopy()) })
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(r.api.RESTClient(), "pods", "default", fields.Everything()), ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: see, UpdateFunc: func(_, object any) { see(object) }},
	})
	informer.RunWithContext(ctx)
}

func (r *rival) report(ctx context.Context, pod *corev1.Pod) {
	pod.ResourceVersion, pod.Status.Phase = "", corev1.PodRunning
	container := corev1.ContainerStatus{Name: "main", Image: pod.Spec.Containers[0].Image}
	if metav1.GetControllerOf(pod) != nil {
		pod.Status.Phase = corev1.PodSucceeded
		container.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: metav1.Now(), FinishedAt: metav1.Now()}
	} else {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
		container.Ready, container.State.Running = true, &corev1.ContainerStateRunning{StartedAt: metav1.Now()}
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	if _, err := r.api.Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil && ctx.Err() == nil {
		r.Error(err)
	}
}

func (r *rival) create(_ int, name string) error {
	_, err := r.api.Pods("default").Create(r.Context(), benchPod(name), metav1.CreateOptions{})
	return err
}

func (r *rival) running() <-chan string { return r.started }

func (r *rival) pids() (pids []int) {
	for _, p := range r.companions {
		pids = append(pids, p.command.Process.Pid)
	}
	return pids
}
