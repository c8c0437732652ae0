package cell

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/cell/cgroup"
	"github.com/cellactor/cellactor/internal/cell/kubelet"
	"github.com/cellactor/cellactor/internal/cell/redact"
	"github.com/cellactor/cellactor/internal/cell/sandbox"
	"github.com/cellactor/cellactor/internal/cell/spool"
	"github.com/cellactor/cellactor/internal/workload"
)

// A pod is one workload, from Prepare to Remove.
type pod struct {
	// Workload is as it first came. latest has what may have changed since.
	workload.Workload
	latest     atomic.Pointer[workload.Workload]
	runtime    *Runtime
	name, dir  string
	cgroup     cgroup.Group
	log        *slog.Logger
	containers []*container
	reporter   *reporter

	// secrets must get each secret value before it is used. They are then kept
	// out of the pod's statuses, errors and log lines.
	secrets redact.Set
	// updated rings when latest has changed.
	updated bell
	// supplied rings when something has come that a container may be waiting
	// for. Each one that could not be made then tries again at once.
	supplied bell

	// alive ends when the pod is stopped, and spared when its grace is over.
	alive, spared   context.Context
	beginStop, kill context.CancelFunc
	supervisors     sync.WaitGroup

	// building is held while the sandbox is made or removed.
	building sync.Mutex

	mu      sync.Mutex
	sandbox *sandbox.Sandbox
	started bool
	killAt  time.Time
	killer  *time.Timer
	status  corev1.PodStatus
}

func newPod(r *Runtime, name string, w workload.Workload) *pod {
	p := &pod{
		Workload: w, runtime: r, name: name,
		dir:    filepath.Join(r.options.Dir, name),
		cgroup: r.options.Cgroup.Child(name),
	}
	p.log = p.secrets.Logger(r.options.Log.With("namespace", w.Claim.Namespace, "pod", w.Claim.Pod))
	p.latest.Store(&w)
	p.alive, p.beginStop = context.WithCancel(context.Background())
	p.spared, p.kill = context.WithCancel(context.Background())
	spools := map[string]*spool.Spool{}
	for _, spec := range w.Pod.Spec.Containers {
		c := &container{pod: p, spec: spec, log: p.log.With("container", spec.Name), state: kubelet.NewContainer(spec, w.Restarts[spec.Name])}
		c.spool = spool.New(p.dir, spool.DefaultLimit, c.log)
		spools[spec.Name] = c.spool
		p.containers = append(p.containers, c)
	}
	p.reporter = startReporter(r.options.Observer, w.Claim, spools)
	return p
}

func (p *pod) prepare(ctx context.Context) error {
	p.building.Lock()
	defer p.building.Unlock()
	if p.sandbox != nil || p.alive.Err() != nil {
		return nil
	}
	made, err := p.makeSandbox(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sandbox = made
	return err
}

func (p *pod) start() {
	p.mu.Lock()
	defer p.mu.Unlock()
	repeat := p.started
	p.started = true
	if repeat || p.alive.Err() != nil {
		return
	}
	p.report()
	for _, c := range p.containers {
		p.supervisors.Go(c.supervise)
	}
}

func (p *pod) update(w workload.Workload) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.Revision > p.latest.Load().Revision {
		p.latest.Store(&w)
		p.updated.ring()
	}
}

func (p *pod) hasStarted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.started
}

func (p *pod) stop(grace time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := time.Now().Add(grace)
	if p.killer != nil {
		if at.Before(p.killAt) {
			p.killAt = at
			p.killer.Reset(grace)
		}
		return
	}
	p.killAt, p.killer = at, time.AfterFunc(grace, p.kill)
	p.beginStop()
	if !p.started {
		for _, c := range p.containers {
			c.state, c.finished = c.state.Abandon(), true
		}
	}
	p.report()
}

// remove cleans up even if ctx ends, which only cuts the output short.
func (p *pod) remove(ctx context.Context) error {
	p.stop(0)
	p.building.Lock()
	defer p.building.Unlock()
	p.supervisors.Wait()
	if err := p.reporter.finish(ctx); err != nil {
		p.log.Warn("gave up on the pod's remaining output", "error", err)
	}
	if err := p.removeSandbox(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	return p.cgroup.Remove()
}

// report queues the pod's status. The caller holds mu.
func (p *pod) report() {
	now := kubelet.Pod{Policy: p.Pod.Spec.RestartPolicy, Stopped: p.alive.Err() != nil}
	if p.sandbox != nil {
		now.Address = p.sandbox.Address()
	}
	after := map[string]spool.Position{}
	for _, c := range p.containers {
		now.Containers = append(now.Containers, c.state.Status)
		after[c.spec.Name] = c.outputEnd
		// A restart may be under way, and nothing may follow a final phase.
		now.Stopped = now.Stopped && c.finished
	}
	p.status = now.Status(p.status, time.Now())
	p.reporter.add(report{p.status, after})
}
