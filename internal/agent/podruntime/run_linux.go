package podruntime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/rootfs"
	"github.com/cellactor/cellactor/internal/agent/podruntime/runc"
	"github.com/cellactor/cellactor/internal/agent/podruntime/spool"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
)

// A run is one life of a container.
type run struct {
	*container
	spec       corev1.Container
	hooks      corev1.Lifecycle
	bundle     *bundle
	id         output.Run
	stopSignal unix.Signal
	message    *messageFile

	began       time.Time
	started     *runc.Container
	attachments attachments
	// hookFailed is about postStart.
	hookFailed bool

	grace *countdown
	// cause is set by the first call of stop.
	cause    kubelet.Cause
	setCause sync.Once

	// borrowers counts those who need the run's files, beside the container's supervisor.
	borrowers atomic.Int32
}

// tryRun gives a run that is ready to start, or the reason to wait.
func (c *container) tryRun(ctx context.Context, spec corev1.Container) (r *run, reason string, err error) {
	r = &run{container: c, spec: spec, id: output.Run{Attempt: c.pod.Claim.Attempt, Number: c.runs}, grace: newCountdown()}
	if spec.Lifecycle != nil {
		r.hooks = *spec.Lifecycle
	}
	if r.bundle, reason, err = c.makeBundle(ctx, spec, fmt.Sprintf("%s-%d", c.name, c.runs)); err != nil {
		return nil, reason, err
	}
	signal := r.bundle.image.Config.StopSignal
	if r.hooks.StopSignal != nil {
		signal = string(*r.hooks.StopSignal)
	}
	if r.stopSignal, err = runc.ParseSignal(signal); err == nil && spec.TerminationMessagePath != "" {
		r.message, err = mountMessageFile(r.memory()+".message", spec.TerminationMessagePath, &r.bundle.config)
	}
	if err == nil {
		r.bundle.sources, err = rootfs.OpenSources(r.bundle.config)
	}
	if err == nil && len(c.artifacts()) > 0 {
		r.bundle.forSaves, err = r.bundle.sources.MirrorForSaves(c.pod.sandbox.Memory, r.bundle.view.Projected)
	}
	if err != nil {
		r.discard()
		return nil, kubelet.CreateContainerError, err
	}
	return r, "", nil
}

// memory is a path of the run's own that is not on a disk.
func (r *run) memory() string { return filepath.Join(r.pod.sandbox.Memory, r.bundle.name) }

// execute reports the run's start, and gives the container's state at its end,
// when all of its output is in the spool. The run is stopped if wanted ends.
func (r *run) execute(wanted context.Context) (kubelet.Container, kubelet.Cause) {
	r.began = time.Now()
	// Between runs, only this goroutine changes the state.
	running := r.state.Run(r.id.ContainerID(r.pod.Claim.UID, r.name), r.bundle.image.ID, r.began).Of(r.spec.Image)
	id := r.pod.runtime.options.Name + "-" + r.pod.name + "-" + r.bundle.name
	var err error
	r.started, err = runc.Start(id, r.memory(), r.bundle.config, runc.Streams{Output: true, Stdin: r.spec.Stdin, Terminal: r.spec.TTY})
	if err != nil {
		r.becomeLast().discard()
		return running.End(kubelet.Exit{StartErr: errors.New(r.forStatus(err.Error())), Time: time.Now()}), kubelet.Exited
	}
	defer r.started.Close()
	before := r.becomeCurrent()

	alive, died := context.WithCancel(context.Background())
	var helpers sync.WaitGroup
	helpers.Go(before.discard)
	stdout, stderr := r.started.Output()
	helpers.Go(func() { r.carry(stdout, false) })
	helpers.Go(func() { r.carry(stderr, true) })
	helpers.Go(func() { r.watch(alive, running) })
	helpers.Go(func() { r.terminate(alive) })
	exit := r.awaitExit(wanted)
	died()
	r.attachments.exit(exit.Code)
	r.stop(kubelet.Exited, 0)
	r.update(func() { r.current = nil })
	helpers.Wait()

	tail := r.attachments.dismiss()
	exit.Message = kubelet.TerminationMessage(r.spec.TerminationMessagePolicy, exit.Code, r.message.tail(), tail, len(r.pod.containers))
	return running.End(exit), r.cause
}

// carry copies one of the process's streams to the spool and to the attached users, until it ends.
func (r *run) carry(stream io.Reader, stderr bool) {
	buffer := make([]byte, spool.MaxPiece)
	for {
		n, err := stream.Read(buffer)
		if n > 0 {
			r.attachments.add(buffer[:n], stderr, func() { r.spool.Add(r.id.Number, buffer[:n], stderr) })
		}
		if err != nil {
			return
		}
	}
}

func (r *run) awaitExit(wanted context.Context) kubelet.Exit {
	if r.ephemeral {
		defer context.AfterFunc(wanted, func() { r.started.Signal(unix.SIGKILL) })()
		return r.reap()
	}
	p := r.pod
	defer context.AfterFunc(wanted, func() {
		// A plain init container gets a new image only at its next start.
		if p.alive.Err() == nil && r.role != kubelet.Init {
			r.stop(kubelet.Replaced, kubelet.Grace(p.Pod, nil))
		}
	})()
	defer context.AfterFunc(p.alive, r.grace.begin)()
	defer context.AfterFunc(p.grace.lasting, r.grace.runOut)()
	defer context.AfterFunc(p.unkilled, func() { r.started.Signal(unix.SIGKILL) })()
	return r.reap()
}

func (r *run) reap() kubelet.Exit {
	code, err := r.started.Wait()
	if err != nil {
		r.log.Error("lost track of the container", "error", err)
		code = 255
	}
	return kubelet.Exit{Code: code, Time: time.Now(), OOMKilled: r.bundle.config.Cgroup.OOMKilled()}
}

func (r *run) stop(cause kubelet.Cause, grace time.Duration) {
	r.setCause.Do(func() { r.cause = cause })
	r.grace.start(grace)
}

// terminate waits for the grace period to begin, and then ends the process.
func (r *run) terminate(alive context.Context) {
	<-r.grace.idle.Done()
	grace, release := both(alive, r.grace.lasting)
	defer release()
	if r.hooks.PreStop != nil && grace.Err() == nil {
		if err := r.hook(grace, r.hooks.PreStop); err != nil && alive.Err() == nil {
			r.noteFailure(events.PreStopHook, err, false)
		}
	}
	if !r.ephemeral {
		r.pod.awaitTurnToStop(grace, r.index)
	}
	r.started.Signal(r.stopSignal)
	sleep(alive, kubelet.LeastGrace, nil)
	<-grace.Done()
	r.started.Signal(unix.SIGKILL)
}

// becomeCurrent follows the start of the process, and gives the run whose files are no longer needed, if any.
func (r *run) becomeCurrent() (before *run) {
	r.borrowers.Add(1)
	r.update(func() { before, r.current, r.last = r.last, r, r })
	return before
}

// becomeLast is becomeCurrent for a run that could not start. The files of a run that did are worth more.
func (r *run) becomeLast() (before *run) {
	r.pod.mu.Lock()
	defer r.pod.mu.Unlock()
	if r.last == nil || r.last.started == nil {
		r.borrowers.Add(1)
		before, r.last = r.last, r
	}
	return before
}

// vacate follows execute. It leaves nothing of the run but its files, and those only while they are needed.
func (r *run) vacate() {
	if r.started != nil {
		if err := errors.Join(r.started.Delete(), r.bundle.vacate()); err != nil {
			r.log.Warn("cannot clean up after the container", "error", err)
		}
	}
	r.discard()
}

// discard lets go of the run's files, if there is a run, and the last to do so removes them.
// Whatever it fails to remove is removed with the pod.
func (r *run) discard() {
	if r == nil || r.borrowers.Add(-1) >= 0 {
		return
	}
	if err := errors.Join(r.message.remove(), r.bundle.remove()); err != nil {
		r.log.Warn("cannot clean up after the container", "error", err)
	}
}
