package keeper

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/moby/sys/atomicwriter"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/cell"
	"github.com/cellactor/cellactor/internal/cell/cgroup"
	"github.com/cellactor/cellactor/internal/cell/network"
	"github.com/cellactor/cellactor/internal/logtail"
	"github.com/cellactor/cellactor/internal/workload"
)

const (
	logFile    = "keeper.log"
	recordFile = "keeper.json"
	// launchedVar tells Main that it has a mount namespace of its own.
	launchedVar = "CELLACTOR_KEEPER"
)

// A record is written before a keeper makes anything outside the cell's directory.
type record struct {
	PID    int          `json:"pid"`
	Owner  string       `json:"owner"`
	Cgroup cgroup.Group `json:"cgroup"`
}

// launch starts the very program that runs now, even if its file has been replaced.
func launch(h home, o Options) (<-chan error, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("an agent needs root")
	}
	log, err := h.openLog()
	if err != nil {
		return nil, err
	}
	defer log.Close()
	keeper := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{os.Args[0]}, o.Args...), Env: append(os.Environ(), launchedVar+"=1"),
		Dir: "/", Stdout: log, Stderr: log,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWNS},
	}
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	ended := make(chan error, 1)
	go func() {
		_ = keeper.Wait() // its state says how it ended
		said, _ := os.ReadFile(log.Name())
		said = bytes.TrimSpace(said)
		ended <- fmt.Errorf("%s: %s", keeper.ProcessState, said[bytes.LastIndexByte(said, '\n')+1:])
	}()
	return ended, nil
}

// Main is the keeper's process. When ctx ends, it kills the pods and leaves
// nothing of them. The runtime gets its places and its observer here, and its
// other options from machine.
func Main(ctx context.Context, o Options, machine cell.Options) error {
	if os.Getenv(launchedVar) == "" {
		return errors.New("a keeper can only be started by an agent")
	}
	unix.Umask(0o022)
	// The host's unmounts still reach the keeper, and none of its mounts the host.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("keep the cell's mounts to itself: %w", err)
	}
	h, err := openHome(o.Dir)
	if err != nil {
		return err
	}
	unlock, err := h.lock(ctx, keeperEnd)
	if err != nil {
		return err
	}
	defer unlock()
	pods := filepath.Join(o.Dir, "pods")
	if err := sweep(ctx, h, pods); err != nil {
		return fmt.Errorf("clear up after the last keeper: %w", err)
	}

	place := sha256.Sum256([]byte(o.Dir))
	r := record{PID: os.Getpid(), Owner: fmt.Sprintf("cellactor-%x-keeper", place[:4])}
	r.Cgroup = cgroup.Find().Child(r.Owner)
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := atomicwriter.WriteFile(h.file(recordFile), text, 0o600); err != nil {
		return err
	}
	go logtail.Bound(h.file(logFile))
	o.Log.Info("the keeper is running", "version", o.Build)
	err = keep(ctx, h, o.Build, func(observer workload.Observer) (keptRuntime, error) {
		machine.Dir, machine.Images, machine.Name, machine.Cgroup = pods, filepath.Join(o.Dir, "images"), r.Owner, r.Cgroup
		machine.Observer, machine.Log = observer, o.Log
		return cell.New(machine)
	})
	return errors.Join(err, sweep(context.WithoutCancel(ctx), h, pods))
}

// sweep removes what the keeper on record has left. Its containers go first: they
// outlive it, and nobody could learn how they end.
func sweep(ctx context.Context, h home, pods string) error {
	text, err := os.ReadFile(h.file(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var r record
	if err := errors.Join(err, json.Unmarshal(text, &r)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for r.Cgroup.Kill(); r.Cgroup.Remove() != nil; r.Cgroup.Kill() {
		if !backoff.Sleep(ctx, retryAfter) {
			return r.Cgroup.Remove()
		}
	}
	if err := errors.Join(network.Release(ctx, r.Owner), removeUnmounted(pods)); err != nil {
		return err
	}
	return os.Remove(h.file(recordFile))
}

// removeUnmounted never reaches through a mount, which may show a host's files.
func removeUnmounted(dir string) error {
	resolved, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	mounts, listErr := mountinfo.GetMounts(mountinfo.PrefixFilter(resolved))
	if err := errors.Join(err, listErr); err != nil {
		return err
	}
	for _, mount := range mounts {
		if mount.Mountpoint != resolved {
			return fmt.Errorf("%s is still mounted", mount.Mountpoint)
		}
	}
	entries, err := os.ReadDir(resolved)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(resolved, entry.Name())))
	}
	return err
}
