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
	"github.com/cellactor/cellactor/internal/output"
	"github.com/cellactor/cellactor/internal/workload"
)

// pretendRuntime runs nothing. A container whose command is "exit N" or
// "echo WORDS" ends at once, and is never restarted; any other runs until it is
// stopped, and then exits 0.
type pretendRuntime struct {
	life     context.Context
	observer workload.Observer

	mu sync.Mutex
	// pods has what stops each one.
	pods map[events.Claim]context.CancelFunc
}

// NewRuntime makes the runtime of a fake cell, whose pods all stop when life ends.
func NewRuntime(life context.Context, observer workload.Observer) workload.Runtime {
	return &pretendRuntime{life: life, observer: observer, pods: map[events.Claim]context.CancelFunc{}}
}

func (*pretendRuntime) Prepare(context.Context, workload.Workload) error { return nil }
func (*pretendRuntime) Pull(context.Context, string) error               { return nil }
func (*pretendRuntime) Update(workload.Workload)                         {}
func (*pretendRuntime) Check() error                                     { return nil }

func (r *pretendRuntime) Start(_ context.Context, w workload.Workload) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pods[w.Claim] == nil {
		running, stop := context.WithCancel(r.life)
		r.pods[w.Claim] = stop
		go r.run(running, w)
	}
	return nil
}

func (r *pretendRuntime) Stop(claim events.Claim, _ time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if stop := r.pods[claim]; stop != nil {
		stop()
	}
}

func (r *pretendRuntime) Remove(_ context.Context, claim events.Claim) error {
	r.Stop(claim, 0)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.pods, claim)
	return nil
}

func (r *pretendRuntime) Has(claim events.Claim) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pods[claim] != nil
}

func (r *pretendRuntime) run(running context.Context, w workload.Workload) {
	p := pretendPod{Workload: w, startedAt: metav1.Now(), exits: map[string]int32{}}
	r.observer.Status(w.Claim, p.status(false))
	for _, c := range w.Pod.Spec.Containers {
		switch words := slices.Concat(c.Command, c.Args); {
		case len(words) == 2 && words[0] == "exit":
			code, _ := strconv.ParseUint(words[1], 10, 8)
			p.exits[c.Name] = int32(code)
		case len(words) > 0 && words[0] == "echo":
			text := []byte(strings.Join(words[1:], " ") + "\n")
			chunk := output.Chunk{Container: c.Name, Run: p.run(), Data: text, Marks: []output.Mark{{Time: time.Now()}}}
			if r.observer.Output(r.life, w.Claim, chunk) != nil {
				return
			}
			p.exits[c.Name] = 0
		}
	}
	if len(p.exits) > 0 {
		status := p.status(false)
		if r.observer.Status(w.Claim, status); status.Phase != corev1.PodRunning {
			return
		}
	}
	context.AfterFunc(running, func() { r.observer.Status(w.Claim, p.status(true)) })
}

type pretendPod struct {
	workload.Workload
	startedAt metav1.Time
	exits     map[string]int32
}

func (p pretendPod) run() output.Run { return output.Run{Attempt: p.Claim.Attempt} }

func (p pretendPod) status(stopped bool) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodSucceeded}
	ready, live := corev1.ConditionTrue, false
	for _, spec := range p.Pod.Spec.Containers {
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

func (p pretendPod) container(spec corev1.Container, stopped bool) corev1.ContainerStatus {
	c := corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, ContainerID: p.run().ContainerID(), RestartCount: p.Restarts[spec.Name]}
	code, exited := p.exits[spec.Name]
	if !exited && !stopped {
		c.Ready, c.State.Running = true, &corev1.ContainerStateRunning{StartedAt: p.startedAt}
		return c
	}
	ended := &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Completed", StartedAt: p.startedAt, FinishedAt: metav1.Now(), ContainerID: c.ContainerID}
	if code != 0 {
		ended.Reason = "Error"
	}
	policy := p.Pod.Spec.RestartPolicy
	if stopped || policy == corev1.RestartPolicyNever || (policy == corev1.RestartPolicyOnFailure && code == 0) {
		c.State.Terminated = ended
	} else {
		c.State.Waiting, c.LastTerminationState.Terminated = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}, ended
	}
	return c
}
