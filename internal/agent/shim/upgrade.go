package shim

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// FinishOldPods returns once no shim of the first release has pods. This build cannot speak to such
// a shim, so meanwhile the shim's own program is the agent, with this process's arguments.
func FinishOldPods(ctx context.Context, o Options) error {
	dir, err := os.Open(filepath.Join(o.Dir, homeDir))
	if err != nil {
		return nil // There is no shim, or Open will say what is wrong.
	}
	defer dir.Close()
	h := home{dir}
	// The child's death signal follows the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for pid := h.oldShim(); pid != 0 && h.hasPods(); pid = h.oldShim() {
		o.Log.Warn("the previous release's agent serves this host until it has no pods; "+
			"to upgrade sooner, drain the node, and then end any daemon pods with this command", "command", fmt.Sprint("kill ", pid))
		busy, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			for backoff.Sleep(busy, 2*retryAfter) && h.hasPods() { //nolint:revive // It only waits.
			}
		}()
		agent := exec.CommandContext(busy, fmt.Sprintf("/proc/%d/exe", pid))
		agent.Args, agent.Stdin, agent.Stdout, agent.Stderr = os.Args, os.Stdin, os.Stdout, os.Stderr
		agent.SysProcAttr = endWithParent()
		err := agent.Run()
		stopped := busy.Err() != nil
		stop()
		if err != nil && !stopped {
			return fmt.Errorf("the previous release's agent has ended: %w", err)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// dismissOldShim ends a shim of the first release. The caller holds the agent's lock, so no pod is added meanwhile.
func (h home) dismissOldShim(pid int) error {
	if h.hasPods() {
		return fmt.Errorf("the shim of the previous release has pods; start the agent again to serve them, or end them with kill %d", pid)
	}
	_ = syscall.Kill(pid, syscall.SIGTERM) // It may have ended meanwhile.
	return unreachable(net.ErrClosed)
}

// oldShim gives the process ID of a running shim of the first release, or 0.
func (h home) oldShim() int {
	// Only while a shim listens is the record known to be that shim's.
	conn, err := net.Dial("unix", h.socket())
	if err != nil {
		return 0
	}
	defer conn.Close()
	if r, err := h.readRecord(); err == nil && r.Protocol == 0 {
		return r.PID
	}
	return 0
}

// hasPods counts a finished pod too, until its result and output are handed over.
func (h home) hasPods() bool {
	pods, err := os.ReadDir(h.podsDir())
	return len(pods) > 0 || err != nil && !os.IsNotExist(err)
}
