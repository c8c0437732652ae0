package cell

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/cell/kubelet"
	"github.com/cellactor/cellactor/internal/cell/netprobe"
	"github.com/cellactor/cellactor/internal/cell/runc"
)

// An untried error says that a probe could not be made. That is neither a pass
// nor a failure.
type untried struct{ error }

// watch takes a run from its postStart hook through its probes, and reports it as
// running, started and ready. It returns once alive has ended, or sooner.
func (r *run) watch(alive context.Context, running kubelet.Container) {
	// Only readiness is still of interest in a container that is being stopped.
	unstopped := r.grace.idle
	if r.hooks.PostStart != nil {
		if err := r.hook(unstopped, r.hooks.PostStart); err != nil {
			if unstopped.Err() == nil {
				r.hookErr = fmt.Errorf("the postStart hook failed: %w", err)
				r.log.Warn("stopping the container", "error", r.hookErr)
				r.stop(kubelet.Exited, kubelet.Grace(r.pod.Pod, nil))
			}
			return
		}
	}
	show := func(started, ready bool) {
		r.update(func() { r.state, r.stage = running.Probed(started, ready), kubelet.Active })
	}
	if r.spec.StartupProbe != nil {
		show(false, false)
		if !r.awaitStartup(unstopped) {
			return
		}
	}
	show(true, r.spec.ReadinessProbe == nil)

	var readiness sync.WaitGroup
	defer readiness.Wait()
	readiness.Go(func() {
		for err := range r.verdicts(alive, kubelet.Readiness, r.spec.ReadinessProbe) {
			show(true, err == nil)
		}
	})
	for err := range r.verdicts(unstopped, kubelet.Liveness, r.spec.LivenessProbe) {
		if err != nil {
			r.stop(kubelet.Unhealthy, kubelet.Grace(r.pod.Pod, r.spec.LivenessProbe))
		}
	}
}

func (r *run) awaitStartup(ctx context.Context) bool {
	for err := range r.verdicts(ctx, kubelet.Startup, r.spec.StartupProbe) {
		if err == nil {
			return true
		}
		r.stop(kubelet.Unhealthy, kubelet.Grace(r.pod.Pod, r.spec.StartupProbe))
	}
	return false
}

// verdicts tries a probe, if there is one, while ctx lasts. It yields each result
// that has reached its threshold.
func (r *run) verdicts(ctx context.Context, kind kubelet.ProbeKind, probe *corev1.Probe) iter.Seq[error] {
	return func(yield func(error) bool) {
		if probe == nil {
			return
		}
		var streak kubelet.Streak
		failing := false
		for wait := kubelet.FirstProbe(kind, probe, time.Since(r.began)); sleep(ctx, wait, nil); {
			next := time.Now().Add(kubelet.Seconds(probe.PeriodSeconds))
			err := r.probe(ctx, probe)
			if ctx.Err() != nil {
				return
			}
			if err != nil && !failing {
				r.log.Warn("a probe began to fail", "probe", kind, "error", err)
			}
			failing = err != nil
			if _, skip := errors.AsType[untried](err); !skip && streak.Add(probe, err == nil) && !yield(err) {
				return
			}
			wait = time.Until(next)
		}
	}
}

func (r *run) probe(ctx context.Context, probe *corev1.Probe) error {
	timeout := kubelet.Seconds(probe.TimeoutSeconds)
	if probe.Exec != nil {
		return r.command(ctx, kubelet.ProbeCommand(r.spec, probe.Exec.Command), timeout)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch {
	case probe.HTTPGet != nil:
		port, err := kubelet.Port(r.spec, probe.HTTPGet.Port)
		if err != nil {
			return untried{err}
		}
		return r.target().HTTP(ctx, *probe.HTTPGet, port)
	case probe.TCPSocket != nil:
		port, err := kubelet.Port(r.spec, probe.TCPSocket.Port)
		if err != nil {
			return untried{err}
		}
		return r.target().TCP(ctx, probe.TCPSocket.Host, port)
	case probe.GRPC != nil:
		var service string
		if probe.GRPC.Service != nil {
			service = *probe.GRPC.Service
		}
		return r.target().GRPC(ctx, int(probe.GRPC.Port), service)
	}
	return untried{errors.New("the probe has no handler")}
}

func (r *run) hook(ctx context.Context, hook *corev1.LifecycleHandler) error {
	switch {
	case hook.Exec != nil:
		return r.command(ctx, hook.Exec.Command, 0)
	case hook.HTTPGet != nil:
		port, err := kubelet.Port(r.spec, hook.HTTPGet.Port)
		if err != nil {
			return err
		}
		return r.target().Hook(ctx, *hook.HTTPGet, port)
	case hook.Sleep != nil:
		sleep(ctx, kubelet.Seconds(hook.Sleep.Seconds), nil)
		return ctx.Err()
	}
	return errors.New("a hook needs exec, httpGet or sleep")
}

func (r *run) target() netprobe.Target {
	return netprobe.Target{Address: r.pod.sandbox.Address(), Dial: r.pod.dial}
}

// command runs a probe's or a hook's command. A timeout of zero is none, and the
// time that runc takes to start it does not count.
func (r *run) command(ctx context.Context, command []string, timeout time.Duration) error {
	process, err := r.started.Exec(command, runc.Streams{})
	if err != nil {
		return untried{err}
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	defer context.AfterFunc(ctx, process.KillGroup)()
	switch code, err := process.Wait(); {
	case err != nil:
		return untried{err}
	case code == 0:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%q took too long", command[0])
	default:
		return fmt.Errorf("%q exited with %d", command[0], code)
	}
}
