package kubeletapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gorilla/mux"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	utilexec "k8s.io/utils/exec"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

const (
	// idleLimit is the same as a kubelet's.
	idleLimit = 4 * time.Hour
	// hangUpGrace lets a command finish its input, since most WebSocket clients can end that only by hanging up.
	hangUpGrace = time.Minute
	// firstSizeWithin is how long a process waits for the size of its terminal.
	firstSizeWithin = 500 * time.Millisecond
)

// A session serves one request for exec, attach or port-forward, through the library that containerd uses for them.
type session struct {
	// life ends with the request, or soon after the caller has hung up.
	life       context.Context
	controller *client.Client
	target     commands.Get
	pod        *corev1.Pod
	options    *remotecommand.Options

	mu         sync.Mutex
	forwarders map[int32]*client.Forwarder
}

// inSession refuses the request if serve gives an error, which it must do before it upgrades the connection.
func (s *Server) inSession(serve func(*session, http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		life, end := context.WithCancel(context.WithoutCancel(request.Context()))
		defer end()
		hangUp := sync.OnceFunc(func() { time.AfterFunc(hangUpGrace, end) })
		c, pod, err := s.podOf(request)
		if err == nil {
			err = serve(&session{life: life, controller: c, target: client.TargetOf(pod), pod: pod}, hangUpWatcher{w, hangUp}, request)
		}
		if err != nil {
			refuse(w, err)
		}
	}
}

func serveExec(s *session, w http.ResponseWriter, request *http.Request) (err error) {
	if s.options, err = remotecommand.NewOptions(request); err != nil {
		return err
	}
	remotecommand.ServeExec(w, request, s, s.target.Name, s.target.UID, mux.Vars(request)["container"], request.URL.Query()["command"],
		s.options, idleLimit, remotecommand.DefaultStreamCreationTimeout, remotecommand.SupportedStreamingProtocols)
	return nil
}

func serveAttach(s *session, w http.ResponseWriter, request *http.Request) (err error) {
	if s.options, err = remotecommand.NewOptions(request); err != nil {
		return err
	}
	remotecommand.ServeAttach(w, request, s, s.target.Name, s.target.UID, mux.Vars(request)["container"],
		s.options, idleLimit, remotecommand.DefaultStreamCreationTimeout, remotecommand.SupportedStreamingProtocols)
	return nil
}

func servePortForward(s *session, w http.ResponseWriter, request *http.Request) error {
	options, err := portforward.NewV4Options(request)
	if err != nil {
		return err
	}
	s.forwarders = map[int32]*client.Forwarder{}
	portforward.ServePortForward(w, request, s, s.target.Name, s.target.UID,
		options, idleLimit, remotecommand.DefaultStreamCreationTimeout, portforward.SupportedProtocols)
	return nil
}

// ExecInContainer implements remotecommand.Executor.
func (s *session) ExecInContainer(
	_ context.Context, _, _, container string, command []string,
	stdin io.Reader, stdout, stderr io.WriteCloser, _ bool, sizes <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	code, err := s.controller.Exec(s.life, s.target, container, command, s.streams(stdin, stdout, stderr, sizes))
	if err != nil || code == 0 {
		return err
	}
	return utilexec.CodeExitError{Err: fmt.Errorf("exit code %d", code), Code: code}
}

// AttachContainer implements remotecommand.Attacher. As on a kubelet, the container's exit
// code is in its status alone, and input for a container that takes none is dropped.
func (s *session) AttachContainer(
	_ context.Context, _, _, container string, stdin io.Reader, stdout, stderr io.WriteCloser, _ bool, sizes <-chan remotecommand.TerminalSize,
) error {
	streams := s.streams(stdin, stdout, stderr, sizes)
	takesInput := slices.ContainsFunc(podspec.AllContainers(s.pod), func(c corev1.Container) bool { return c.Name == container && c.Stdin })
	if streams.Stdin != nil && !takesInput {
		streams.Stdin = nil
		go func() { _, _ = io.Copy(io.Discard, stdin) }() // It ends with the connection.
	}
	_, err := s.controller.Attach(s.life, s.target, container, streams)
	return err
}

func (s *session) streams(stdin io.Reader, stdout, stderr io.Writer, sizes <-chan remotecommand.TerminalSize) client.Streams {
	streams := client.Streams{Stdout: stdout, Stderr: stderr, TTY: s.options.TTY}
	if s.options.Stdin { // A WebSocket has an empty input even if none was asked for.
		streams.Stdin = stdin
	}
	if !streams.TTY || sizes == nil {
		return streams
	}
	relayed := make(chan commands.WindowSize)
	go func() {
		defer close(relayed)
		for size := range sizes {
			select {
			case relayed <- commands.WindowSize(size):
			case <-s.life.Done():
			}
		}
	}()
	select {
	case streams.Size = <-relayed:
	case <-time.After(firstSizeWithin):
	}
	streams.Resize = relayed
	return streams
}

// PortForward implements portforward.PortForwarder.
func (s *session) PortForward(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	f, err := s.forwarderTo(port)
	if err != nil {
		return err
	}
	return f.Pipe(s.life, port, stream)
}

// forwarderTo opens a forwarder for each port, not for each connection, since each is a commit.
func (s *session) forwarderTo(port int32) (*client.Forwarder, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.forwarders[port]; f != nil && f.Err() == nil {
		return f, nil
	}
	f, err := s.controller.Forward(s.life, s.target, port)
	if err == nil {
		s.forwarders[port] = f
		context.AfterFunc(s.life, f.Close)
	}
	return f, err
}
