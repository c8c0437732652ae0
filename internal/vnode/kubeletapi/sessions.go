package kubeletapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/mux"
	"github.com/virtual-kubelet/virtual-kubelet/node/api"
	utilexec "k8s.io/utils/exec"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
)

const (
	// idleLimit is a kubelet's.
	idleLimit = 4 * time.Hour
	// firstSizeWithin is how long a process waits for the size of its terminal.
	firstSizeWithin = 500 * time.Millisecond
)

func (s *Server) exec(ctx context.Context, namespace, name, container string, command []string, attached api.AttachIO) error {
	c, pod, err := s.twinOf(namespace, name)
	if err != nil {
		return err
	}
	return asExit(c.Exec(ctx, pod, container, command, streamsOf(ctx, attached)))
}

func (s *Server) attach(ctx context.Context, namespace, name, container string, attached api.AttachIO) error {
	c, pod, err := s.twinOf(namespace, name)
	if err != nil {
		return err
	}
	// As on a kubelet, the container's exit code is in its status alone.
	_, err = c.Attach(ctx, pod, container, streamsOf(ctx, attached))
	return err
}

func asExit(code int, err error) error {
	if err != nil || code == 0 {
		return err
	}
	return utilexec.CodeExitError{Err: fmt.Errorf("exit code %d", code), Code: code}
}

func streamsOf(ctx context.Context, attached api.AttachIO) client.Streams {
	streams := client.Streams{Stdin: attached.Stdin(), Stdout: attached.Stdout(), Stderr: attached.Stderr(), TTY: attached.TTY()}
	if !streams.TTY {
		return streams
	}
	sizes := make(chan commands.WindowSize)
	go relaySizes(ctx, attached.Resize(), sizes)
	select {
	case streams.Size = <-sizes:
	case <-time.After(firstSizeWithin):
	}
	streams.Resize = sizes
	return streams
}

func relaySizes(ctx context.Context, from <-chan api.TermSize, to chan<- commands.WindowSize) {
	defer close(to)
	for {
		var size api.TermSize
		select {
		case size = <-from:
		case <-ctx.Done():
		}
		// Once the client has no more to say, the library gives zeros without end.
		if size == (api.TermSize{}) {
			return
		}
		select {
		case to <- commands.WindowSize(size):
		case <-ctx.Done():
		}
	}
}

// portForward opens a session for each port, not for each connection, since each is a commit.
func (s *Server) portForward(w http.ResponseWriter, request *http.Request) {
	names := mux.Vars(request)
	c, pod, err := s.twinOf(names["namespace"], names["pod"])
	if err != nil {
		refuse(w, err)
		return
	}
	ctx, stop := context.WithCancel(request.Context())
	defer stop()
	var mu sync.Mutex
	forwarders := map[int32]*client.Forwarder{}
	forwarderTo := func(port int32) (*client.Forwarder, error) {
		mu.Lock()
		defer mu.Unlock()
		if f := forwarders[port]; f != nil && f.Err() == nil {
			return f, nil
		}
		f, err := c.Forward(ctx, pod, port)
		if err == nil {
			forwarders[port] = f
			context.AfterFunc(ctx, f.Close)
		}
		return f, err
	}
	api.HandlePortForward(func(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
		f, err := forwarderTo(port)
		if err != nil {
			return err
		}
		return f.Pipe(ctx, port, stream)
	}, api.WithPortForwardStreamIdleTimeout(idleLimit))(w, request)
}
