package podruntime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime/rootfs"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
)

// targetPath is where an ephemeral container finds its target's files.
const targetPath = "/target"

// allContainers has the ephemeral ones last. The caller holds mu.
func (p *pod) allContainers() []*container { return slices.Concat(p.containers, p.ephemerals) }

// startEphemerals starts those that are new. None may see a volume that is half filled. The caller holds mu.
func (p *pod) startEphemerals() {
	if !p.started || p.sandbox == nil || p.inputs.filling || p.present.Err() != nil {
		return
	}
	for _, wanted := range p.latest.Load().Pod.Spec.EphemeralContainers {
		if slices.ContainsFunc(p.allContainers(), func(c *container) bool { return c.name == wanted.Name }) {
			continue
		}
		spec := corev1.Container(wanted.EphemeralContainerCommon)
		c := newContainer(p, len(p.containers), spec)
		c.ephemeral, c.targetName, c.state = true, wanted.TargetContainerName, kubelet.NewContainer(spec, 0)
		p.ephemerals = append(p.ephemerals, c)
		p.reporter.ship(c.name, c.spool)
		if p.visitable.Err() != nil {
			c.refuse(fmt.Errorf("there is nothing left to debug: %w", errFilesGone))
		} else {
			p.visitors.Go(func() { c.runOnce(spec) })
		}
	}
}

// runOnce is supervise for an ephemeral container.
func (c *container) runOnce(spec corev1.Container) {
	wanted, giveUp := context.WithCancelCause(c.pod.visitable)
	go c.watchTarget(wanted, giveUp)
	r := c.awaitRun(wanted, spec)
	giveUp(nil)
	if r == nil {
		c.update(func() {
			if cause := context.Cause(wanted); errors.Is(cause, context.Canceled) {
				c.state = c.state.Abandon()
			} else {
				c.refuse(cause)
			}
		})
		return
	}
	ended, _ := r.execute(c.pod.visitable)
	c.update(func() { c.state, c.outputEnd = ended, c.spool.End() })
	r.vacate()
}

// watchTarget gives up once the pod has ended, if the target has left no files.
func (c *container) watchTarget(ctx context.Context, giveUp context.CancelCauseFunc) {
	p := c.pod
	_ = p.advanced.Until(ctx, func() bool { // It fails only if ctx has ended.
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.concluded && c.targetName != "" {
			if _, err := p.lastRun(c.targetName); err != nil {
				giveUp(err)
			}
		}
		return p.concluded
	})
}

// refuse ends an ephemeral container that can never start. The caller holds the pod's mutex.
func (c *container) refuse(why error) {
	now := time.Now()
	c.state = c.state.Run("", "", now).End(kubelet.Exit{StartErr: why, Time: now})
}

// A target is what an ephemeral container has of another. nil stands for none.
type target struct {
	run   *run
	files *rootfs.Mirror
	// processes is the PID namespace, if the target runs.
	processes *os.File
}

func (p *pod) reachTarget(name string) (*target, error) {
	if name == "" {
		return nil, nil
	}
	t, err := p.borrowTarget(name)
	if err != nil {
		return nil, err
	}
	if t.files, err = t.run.mirror(); err != nil {
		return nil, errors.Join(err, t.release())
	}
	return t, nil
}

func (p *pod) borrowTarget(name string) (*target, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r, err := p.borrowFiles(name)
	if err != nil {
		return nil, err
	}
	t := &target{run: r}
	if r.current == r {
		t.processes, _ = os.Open(fmt.Sprintf("/proc/%d/ns/pid", r.started.PID())) // It fails if the target has just ended.
	}
	return t, nil
}

func (t *target) namespace() specs.LinuxNamespace {
	return specs.LinuxNamespace{Type: specs.PIDNamespace, Path: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), t.processes.Fd())}
}

func (t *target) mounts() []specs.Mount {
	if t == nil {
		return nil
	}
	return []specs.Mount{{Destination: targetPath, Type: "bind", Source: t.files.Dir, Options: []string{"rbind", "rprivate"}}}
}

func (t *target) release() (err error) {
	if t == nil {
		return nil
	}
	err = t.files.Close()
	t.processes.Close()
	t.run.discard()
	return err
}
