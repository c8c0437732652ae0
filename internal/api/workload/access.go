package workload

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/output"
)

// Access lets users work with a running pod. An error's text goes to the user.
type Access interface {
	// Exec runs a command in a running container, as that container's user and
	// with its environment. It returns the exit code once all output has been
	// written. If ctx ends first, the command is killed.
	Exec(ctx context.Context, claim events.Claim, container string, command Command, stdio Stdio) (int, error)
	// Attach joins a running container's own process from now on, and returns
	// its exit code when it ends. If ctx ends first, the container runs on. A
	// slow writer holds the container up. The end of Stdin ends the call with 0,
	// unless it closes the input of a container with stdinOnce and no terminal.
	Attach(ctx context.Context, claim events.Claim, container string, stdio Stdio) (int, error)
	// CopyIn unpacks a tar archive at a path in a container, as session.Destination says. The container runs, or has left its files.
	CopyIn(ctx context.Context, claim events.Claim, container, path string, archive io.Reader) error
	// CopyOut writes what is at a path as a tar archive, under the name that session.ArchiveName gives.
	CopyOut(ctx context.Context, claim events.Claim, container, path string, archive io.Writer) error
	// Dial connects to a TCP port on the pod's loopback, or else on its address. The connection has a
	// CloseWrite method.
	Dial(ctx context.Context, claim events.Claim, port int) (net.Conn, error)
	// Usage measures the running containers. It takes well under a second.
	Usage(ctx context.Context, claim events.Claim) ([]Usage, error)
}

// A Command is what an exec runs. Any part of it may be a secret.
type Command struct {
	Args []string `json:"args"`
	// Env is laid over the container's environment. Dir, if set, replaces its working directory.
	Env map[string]string `json:"env,omitempty"`
	Dir string            `json:"dir,omitempty"`
}

// A Meter is a runtime that can say what its node uses.
type Meter interface {
	// NodeUsage names no container, and takes well under a second.
	NodeUsage(ctx context.Context) (Usage, error)
}

// Stdio connects a process to a user. Writes block while the user is slow.
type Stdio struct {
	// Stdin is nil if the user sends none. A Read ends when the call's ctx does.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// WholeInput has Attach kill a container, and not close its input, if Stdin ends with anything but io.EOF.
	WholeInput bool
	// TTY asks for a terminal, whose output all goes to Stdout. Its size is
	// Size, if that is not zero, and then whatever Resize brings.
	TTY    bool
	Size   commands.WindowSize
	Resize <-chan commands.WindowSize
	// Joined, if set, is told where the output of an attach starts, before any of it is written.
	Joined func(output.Place)
}

// Usage is what one container uses, or a node.
type Usage struct {
	Container string `json:"container"`
	// NanoCPU is the mean over Window, in billionths of a core.
	NanoCPU int64         `json:"nanoCPU"`
	Window  time.Duration `json:"window"`
	// CPUTime is all that a container has had since it started.
	CPUTime time.Duration `json:"cpuTime,omitempty"`
	// MemoryBytes is the working set, as a kubelet counts it.
	MemoryBytes int64 `json:"memoryBytes"`
}
