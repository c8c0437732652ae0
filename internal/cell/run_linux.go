package cell

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/cell/kubelet"
	"github.com/cellactor/cellactor/internal/cell/runc"
	"github.com/cellactor/cellactor/internal/output"
)

// drainLimit bounds the wait for a dead container's pipes to end, which they do
// at once unless it passed them to another container.
const drainLimit = 10 * time.Second

// A run is one life of a container.
type run struct {
	*container
	*bundle
	id         output.Run
	stopSignal unix.Signal
	started    *runc.Container
}

// tryRun gives a run that is ready to start, or the reason to wait.
func (c *container) tryRun(number int) (r *run, reason string, err error) {
	r = &run{container: c, id: output.Run{Attempt: c.pod.Claim.Attempt, Number: number}}
	if r.bundle, reason, err = c.pod.makeBundle(c.pod.alive, c.spec, fmt.Sprintf("%s-%d", c.spec.Name, number)); err != nil {
		return nil, reason, err
	}
	if r.stopSignal, err = runc.ParseSignal(r.image.Config.StopSignal); err != nil {
		r.discard()
		return nil, kubelet.CreateContainerError, err
	}
	return r, "", nil
}

// execute reports the run's start, and gives the container's state at its end,
// when all of its output is in the spool.
func (r *run) execute() kubelet.Container {
	// Only this goroutine changes the state of a container that has started.
	running := r.state.Run(r.id.ContainerID(), r.image.ID, time.Now())
	id := r.pod.runtime.options.Name + "-" + r.pod.name + "-" + r.name
	var err error
	if r.started, err = runc.Start(id, filepath.Join(r.pod.sandbox.Memory, r.name), r.config); err != nil {
		return running.End(kubelet.Exit{StartErr: r.pod.secrets.Error(err), Time: time.Now()})
	}
	r.update(func() { r.state = running })

	var readers sync.WaitGroup
	readers.Go(func() { r.spool.Fill(r.id.Number, r.started.Stdout, false) })
	readers.Go(func() { r.spool.Fill(r.id.Number, r.started.Stderr, true) })
	exit := r.awaitExit()
	closePipes := func() {
		r.started.Stdout.Close()
		r.started.Stderr.Close()
	}
	defer closePipes()
	defer time.AfterFunc(drainLimit, closePipes).Stop()
	readers.Wait()
	return running.End(exit)
}

func (r *run) awaitExit() kubelet.Exit {
	defer context.AfterFunc(r.pod.alive, func() { r.started.Signal(r.stopSignal) })()
	defer context.AfterFunc(r.pod.spared, func() { r.started.Signal(unix.SIGKILL) })()
	code, err := r.started.Wait()
	if err != nil {
		r.log.Error("lost track of the container", "error", err)
		code = 255
	}
	return kubelet.Exit{Code: code, Time: time.Now(), OOMKilled: code != 0 && r.config.Cgroup.OOMKilled()}
}

// discard removes what the run leaves. What it cannot, goes with the pod.
func (r *run) discard() {
	var err error
	if r.started != nil {
		err = r.started.Delete()
	}
	if err = errors.Join(err, r.bundle.remove()); err != nil {
		r.log.Warn("cannot clean up after the container", "error", err)
	}
}
