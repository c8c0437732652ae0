package shim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/agent/podruntime/filelock"
	"github.com/cellactor/cellactor/internal/system/durable"
)

// The names on disk call the shim a keeper.
const (
	homeDir    = "keeper"
	recordFile = "keeper.json"
	logFile    = "keeper.log"
	shimLock   = "keeper"
	agentLock  = "agent"
)

const (
	// retryAfter is the pause before the other end is tried again.
	retryAfter = 50 * time.Millisecond
	// lockTimeout lets a predecessor finish dying.
	lockTimeout = 5 * time.Second
)

// A home is the private directory in which an agent finds the shim on its machine.
type home struct{ *os.File }

func openHome(cellDir string) (home, error) {
	path := filepath.Join(cellDir, homeDir)
	if err := errors.Join(os.MkdirAll(path, 0o700), os.Chmod(path, 0o700)); err != nil {
		return home{}, err
	}
	dir, err := os.Open(path)
	return home{dir}, err
}

func (h home) file(name string) string { return filepath.Join(h.Name(), name) }

func (h home) podsDir() string { return filepath.Join(filepath.Dir(h.Name()), "pods") }

// OpenLog opens the log of a cell's shim, for appending. The shim bounds it.
func OpenLog(cellDir string) (*os.File, error) {
	h, err := openHome(cellDir)
	if err != nil {
		return nil, err
	}
	defer h.Close()
	return os.OpenFile(h.file(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// socket avoids the directory's own path, which may be too long for a socket.
func (h home) socket() string { return fmt.Sprintf("/proc/self/fd/%d/keeper.sock", h.Fd()) }

// lock makes this process the cell's only shim, or its only agent.
func (h home) lock(ctx context.Context, name string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	if unlock, err = filelock.Lock(ctx, h.file(name+".lock")); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another %s is using %s", name, filepath.Dir(h.Name()))
	}
	return unlock, err
}

// listen is for the holder of the shim's lock.
func (h home) listen() (net.Listener, error) {
	if err := os.Remove(h.socket()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return net.Listen("unix", h.socket())
}

// A record is written before a shim listens, or makes anything outside the cell's directory.
type record struct {
	PID int `json:"pid"`
	// Protocol is 0 for a shim of the first release.
	Protocol int `json:"protocol,omitzero"`
	// Dir is where the cell's directory was when the shim started.
	Dir    string        `json:"dir"`
	Owner  string        `json:"owner"`
	Cgroup cgroup.Group  `json:"cgroup"`
	Parent cgroup.Parent `json:"parent,omitzero"`
}

func (h home) readRecord() (r record, err error) {
	err = durable.ReadJSON(h.file(recordFile), &r)
	return r, err
}

// checkPlace fails if the directory has moved under the shim on record, which knows
// its pods' files by their old paths.
func (h home) checkPlace() error {
	r, _ := h.readRecord() // Without one, there is no shim.
	dir, err := filepath.EvalSymlinks(filepath.Dir(h.Name()))
	if err != nil || r.Dir == "" || r.Dir == dir {
		return err
	}
	return fmt.Errorf("%s was at %s when its pods started, and they cannot follow it; move it back and drain the node before you move it, "+
		"or end the pods with kill %d", dir, r.Dir, r.PID)
}
