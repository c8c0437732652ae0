//go:build e2e && linux

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// A process is a command that has been started.
type process struct {
	t              testing.TB
	command        *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

func start(t testing.TB, command *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, command: command, exited: make(chan struct{})}
	command.Stdout, command.Stderr, command.WaitDelay = &p.stdout, &p.stderr, time.Second
	testbed.Must(t, command.Start())
	go func() {
		_ = command.Wait() // the result has the exit code
		close(p.exited)
	}()
	return p
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // it may have ended already
	<-p.exited
}

func (p *process) signal(signal syscall.Signal) {
	p.t.Helper()
	testbed.Must(p.t, p.command.Process.Signal(signal))
}

func (p *process) wait() result {
	p.t.Helper()
	// This outlasts any one wait of the command's own.
	return p.waitFor(2 * testbed.Timeout)
}

func (p *process) waitFor(limit time.Duration) result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(limit):
		p.kill()
		p.t.Errorf("%s did not end, and was killed", p.command)
	}
	return result{p.t, p.command.String(), p.stdout.String(), p.stderr.String(), p.command.ProcessState.ExitCode()}
}

// awaitOutput waits for the text on either stream.
func (p *process) awaitOutput(text string) {
	p.t.Helper()
	until(p.t, func() error {
		p.t.Helper()
		running := p.running()
		said := p.stdout.String() + p.stderr.String()
		if strings.Contains(said, text) {
			return nil
		}
		if !running {
			p.t.Fatalf("%s ended without printing %q:\n%s", p.command, text, said)
		}
		return fmt.Errorf("%s has not printed %q:\n%s", p.command, text, said)
	})
}

// A transcript can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// A result is how a command ended.
type result struct {
	t                       testing.TB
	command, stdout, stderr string
	code                    int
}

func (r result) String() string {
	return fmt.Sprintf("%s exited with %d:\n%s%s", r.command, r.code, r.stdout, r.stderr)
}

// exits requires the exit code, and each part on one of the streams.
func (r result) exits(code int, parts ...string) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("want the exit code %d, but %s", code, r)
	}
	for _, part := range parts {
		if !strings.Contains(r.stdout+r.stderr, part) {
			r.t.Fatalf("want %q, but %s", part, r)
		}
	}
	return r
}

func (r result) ok(parts ...string) (stdout string) {
	r.t.Helper()
	return r.exits(0, parts...).stdout
}

// until is testbed.Eventually for checks that run a command, and so are tried
// less often. The check's last complaint is the test's failure.
func until(t testing.TB, check func() error) {
	t.Helper()
	untilWithin(t, testbed.Timeout, check)
}

func untilWithin(t testing.TB, timeout time.Duration, check func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(100*time.Millisecond + time.Since(began)/20) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > timeout {
			t.Fatalf("gave up waiting: %v", err)
		}
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
