package fake

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/provider"
)

// pretendRuntime runs nothing. A container whose command is "exit N" or
// "echo WORDS" ends at once, and is never restarted; any other runs until it is
// stopped, and then exits 0.
type pretendRuntime struct {
	life     context.Context
	observer workload.Observer

	mu   sync.Mutex
	pods []*pretendPod
}

// NewRuntime makes the runtime of a fake cell, which gives up on its output when life ends.
func NewRuntime(life context.Context, observer workload.Observer) workload.Runtime {
	return &pretendRuntime{life: life, observer: observer}
}

func (*pretendRuntime) Prepare(context.Context, workload.Workload) error { return nil }
func (*pretendRuntime) Pull(context.Context, string, workload.Registries, *workload.WarmImage) error {
	return nil
}
func (*pretendRuntime) Check() error { return nil }

func (r *pretendRuntime) Start(_ context.Context, w workload.Workload) error {
	if p := newPod(w); r.add(p) {
		go r.run(p)
	}
	return nil
}

// resume has nothing to say of a pod that has been reported, and that only runs on.
func (r *pretendRuntime) resume(t provider.DispatchedPod) {
	p := newPod(workload.Workload{Claim: t.Claim, Pod: t.Pod})
	for _, c := range t.Status.ContainerStatuses {
		if c.State.Running != nil {
			p.startedAt = c.State.Running.StartedAt
		}
		if c.RestartCount > 0 {
			p.restarts = withEntry(p.restarts, c.Name, c.RestartCount)
		}
	}
	r.add(p)
	if t.Revision > 0 && !slices.ContainsFunc(t.Pod.Spec.Containers, func(c corev1.Container) bool { return len(scriptOf(c)) > 0 }) {
		r.settle(p)
	} else {
		go r.run(p)
	}
}

func withEntry(m map[string]int32, key string, value int32) map[string]int32 {
	if m == nil {
		m = map[string]int32{}
	}
	m[key] = value
	return m
}

func (r *pretendRuntime) add(p *pretendPod) (isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.find(p.claim) != nil {
		return false
	}
	r.pods = append(r.pods, p)
	return true
}

func (r *pretendRuntime) find(claim events.Claim) *pretendPod {
	if at := slices.IndexFunc(r.pods, func(p *pretendPod) bool { return p.claim == claim }); at >= 0 {
		return r.pods[at]
	}
	return nil
}

func (r *pretendRuntime) Stop(claim events.Claim, _ time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.find(claim); p != nil && !p.stopped {
		p.stopped = true
		r.reportIfStopped(p)
	}
}

// settle is for a pod that has nothing left to do but be stopped.
func (r *pretendRuntime) settle(p *pretendPod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p.settled = true
	r.reportIfStopped(p)
}

func (r *pretendRuntime) reportIfStopped(p *pretendPod) {
	if p.settled && p.stopped {
		go r.report(p, true)
	}
}

func (r *pretendRuntime) Remove(_ context.Context, claim events.Claim) error {
	r.Stop(claim, 0)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pods = slices.DeleteFunc(r.pods, func(p *pretendPod) bool { return p.claim == claim })
	return nil
}

func (r *pretendRuntime) Has(claim events.Claim) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.find(claim) != nil
}

// scriptOf is empty for a container that runs until it is stopped.
func scriptOf(c corev1.Container) []string {
	if words := slices.Concat(c.Command, c.Args); len(words) == 2 && words[0] == "exit" || len(words) > 0 && words[0] == "echo" {
		return words
	}
	return nil
}

func (r *pretendRuntime) run(p *pretendPod) {
	r.report(p, false)
	var exits map[string]int32
	for _, c := range p.containers {
		switch words := scriptOf(c); {
		case len(words) == 0:
		case words[0] == "exit":
			code, _ := strconv.ParseUint(words[1], 10, 8)
			exits = withEntry(exits, c.Name, int32(code))
		default:
			text := []byte(strings.Join(words[1:], " ") + "\n")
			chunk := output.Chunk{Container: c.Name, Run: p.run(), Data: text, Marks: []output.Mark{{Time: time.Now()}}}
			if r.observer.Output(r.life, p.claim, chunk) != nil {
				return
			}
			exits = withEntry(exits, c.Name, 0)
		}
	}
	if len(exits) > 0 {
		p.reporting.Lock()
		p.exits = exits
		p.reporting.Unlock()
		if r.report(p, false) != corev1.PodRunning {
			return
		}
	}
	r.settle(p)
}

type pretendPod struct {
	claim      events.Claim
	containers []corev1.Container
	policy     corev1.RestartPolicy
	restarts   map[string]int32
	startedAt  metav1.Time
	artifacts  []events.Artifact
	// newCaches are the cache volumes that were given no files.
	newCaches []podspec.FileVolume

	// reporting keeps the reports in order, and guards these three.
	reporting  sync.Mutex
	exits      map[string]int32
	ephemerals []corev1.ContainerStatus
	final      *workload.Status

	// settled and stopped are guarded by the runtime's mutex.
	settled, stopped bool
}

func newPod(w workload.Workload) *pretendPod {
	return &pretendPod{
		claim: w.Claim, containers: w.Pod.Spec.Containers, policy: w.Pod.Spec.RestartPolicy, restarts: w.Restarts, startedAt: metav1.Now(),
		artifacts: podspec.Artifacts(w.Pod), newCaches: newCaches(w),
	}
}

func (p *pretendPod) run() output.Run { return output.Run{Attempt: p.claim.Attempt} }

func (p *pretendPod) status(stopped bool) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodSucceeded}
	ready, live := corev1.ConditionTrue, false
	for _, spec := range p.containers {
		c := p.container(spec, stopped)
		status.ContainerStatuses = append(status.ContainerStatuses, c)
		if !c.Ready {
			ready = corev1.ConditionFalse
		}
		if ended := c.State.Terminated; ended == nil {
			live = true
		} else if ended.ExitCode != 0 {
			status.Phase = corev1.PodFailed
		}
	}
	if live {
		status.Phase = corev1.PodRunning
	}
	status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: p.startedAt}}
	return status
}

func (p *pretendPod) container(spec corev1.Container, stopped bool) corev1.ContainerStatus {
	id := p.run().ContainerID(p.claim.UID, spec.Name)
	c := corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, ContainerID: id, RestartCount: p.restarts[spec.Name]}
	code, exited := p.exits[spec.Name]
	if !exited && !stopped {
		c.Ready, c.State.Running = true, &corev1.ContainerStateRunning{StartedAt: p.startedAt}
		return c
	}
	ended := &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: "Completed", StartedAt: p.startedAt, FinishedAt: metav1.Now(), ContainerID: c.ContainerID,
	}
	if code != 0 {
		ended.Reason = "Error"
	}
	if stopped || p.policy == corev1.RestartPolicyNever || (p.policy == corev1.RestartPolicyOnFailure && code == 0) {
		c.State.Terminated = ended
	} else {
		c.State.Waiting, c.LastTerminationState.Terminated = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}, ended
	}
	return c
}
