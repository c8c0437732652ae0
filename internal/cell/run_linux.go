package cell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/cell/image"
	"github.com/cellactor/cellactor/internal/cell/kubelet"
	"github.com/cellactor/cellactor/internal/cell/overlay"
	"github.com/cellactor/cellactor/internal/cell/runc"
	"github.com/cellactor/cellactor/internal/output"
)

// drainLimit bounds the wait for a dead container's pipes to end, which they do
// at once unless it passed them to another container.
const drainLimit = 10 * time.Second

// A configError says that the pod asks for what cannot be had here.
type configError struct{ error }

// A run is one life of a container, on a fresh copy of its image.
type run struct {
	*container
	id         output.Run
	name       string
	imageID    string
	root       overlay.Mount
	config     runc.Config
	stopSignal unix.Signal
	started    *runc.Container
}

func newRun(c *container, number int, from image.Image) (*run, error) {
	r := &run{
		container: c, imageID: from.ID,
		id:   output.Run{Attempt: c.pod.Claim.Attempt, Number: number},
		name: fmt.Sprintf("%s-%d", c.spec.Name, number),
	}
	var err error
	if r.root, err = overlay.New(r.dir(), from.Layers, c.pod.runtime.ids.Rootless()); err != nil {
		return nil, errors.Join(err, os.RemoveAll(r.dir()))
	}
	if err := r.configure(from); err != nil {
		r.discard()
		return nil, err
	}
	return r, nil
}

func (r *run) dir() string { return filepath.Join(r.pod.sandbox.Disk, r.name) }

func (r *run) configure(from image.Image) (err error) {
	sandbox := r.pod.sandbox
	config := runc.Config{
		Root: r.root.Root, Resources: kubelet.ResourcesOf(r.spec), Namespaces: sandbox.Namespaces(),
		Cgroup: r.pod.cgroup.Child(r.name), IDs: r.pod.runtime.ids,
	}
	switch {
	case config.Resources.MemoryBytes > 0 && !config.Cgroup.Memory:
		return configError{errors.New("resources.limits.memory: this cell has no memory cgroup")}
	case config.Resources.CPUQuota > 0 && !config.Cgroup.CPU:
		return configError{errors.New("resources.limits.cpu: this cell has no CPU cgroup")}
	}
	if config.User, err = runc.LookUpUser(config.Root, from.Config.User, config.IDs); errors.Is(err, runc.ErrUnmapped) {
		return configError{err}
	} else if err != nil {
		return err
	}
	if config.Process, err = kubelet.NewProcess(r.spec, from.Config, sandbox.Hostname, config.User.Home); errors.Is(err, kubelet.ErrNoCommand) {
		return err
	} else if err != nil {
		return configError{err}
	}
	if config.Mounts, err = sandbox.Mounts(r.spec); err != nil {
		return configError{err}
	}
	r.config = config
	r.stopSignal, err = runc.ParseSignal(from.Config.StopSignal)
	return err
}

// execute reports the run's start, and gives the container's state at its end,
// when all of its output is in the spool.
func (r *run) execute() kubelet.Container {
	// Only this goroutine changes the state of a container that has started.
	running := r.state.Run(r.id.ContainerID(), r.imageID, time.Now())
	id := r.pod.runtime.options.Name + "-" + r.pod.name + "-" + r.name
	var err error
	if r.started, err = runc.Start(id, filepath.Join(r.pod.sandbox.Memory, r.name), r.config); err != nil {
		return running.End(kubelet.Exit{StartErr: err, Time: time.Now()})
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
	if err = errors.Join(err, r.root.Unmount()); err == nil {
		err = os.RemoveAll(r.dir())
	}
	if err != nil {
		r.log.Warn("cannot clean up after the container", "error", err)
	}
}
