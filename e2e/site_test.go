//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

// A site is one user's machine: a home, a registry and, after up, a controller.
type site struct {
	testing.TB
	home, path, program string
	// env is what commands have besides HOME and PATH.
	env []string
	// user is nil for the test's own.
	user     *syscall.Credential
	data     datadir.Dir
	registry *testbed.Registry
	witness  *witness
	// controller is the last of controllers.
	controller  *process
	controllers []*process
	// companions may run on when every cell has gone.
	companions []*process
}

// onSite runs a test apart from all others, on a site with no controller yet.
func onSite(t *testing.T, test func(*site)) {
	t.Helper()
	testbed.Apart(t, func() { test(newSite(t)) })
}

func newSite(t testing.TB) *site {
	t.Helper()
	s := newBareSite(t)
	t.Cleanup(s.takeDown)
	return s
}

// newBareSite leaves takeDown to the caller, who may have more that down needs.
func newBareSite(t testing.TB) *site {
	t.Helper()
	testbed.NeedContainers(t)
	home, err := os.MkdirTemp(scratch(""), "home-")
	testbed.Must(t, err)
	s := &site{TB: t, home: home, path: os.Getenv("PATH"), program: program(), data: dataDirIn(home),
		registry: testbed.NewRegistry(t), witness: newWitness(t)}
	s.registry.PushBusybox(t)
	t.Cleanup(s.awaitNoLeftovers)
	return s
}

func dataDirIn(home string) datadir.Dir {
	return datadir.Dir(filepath.Join(home, ".local", "state", "cellactor"))
}

func (s *site) takeDown() {
	if s.Failed() {
		s.explain()
	}
	if down := s.run("down"); down.code != 0 {
		s.Error(down)
	}
	for _, controller := range s.controllers {
		controller.kill()
	}
}

func (s *site) explain() {
	for i, controller := range s.controllers {
		s.Logf("controller %d said:\n%s", i+1, &controller.stderr)
	}
	logs, _ := filepath.Glob(filepath.Join(s.data.Cells(), "*", "agent.log"))
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		s.Logf("%s:\n%s", path, text)
	}
	if s.controller != nil && s.controller.running() {
		s.Log(s.run("audit", "log"))
	}
}

// command has nothing of the environment of whoever runs the tests but PATH, so
// it finds no controller, key or nats context of theirs.
func (s *site) command(name string, args ...string) *exec.Cmd {
	command := exec.Command(name, args...)
	command.Dir, command.Env = s.home, append([]string{"HOME=" + s.home, "PATH=" + scratch("") + ":" + s.path}, s.env...)
	// In the session of whoever started the tests, a frozen process would get SIGHUP from the kernel when their shell exits.
	command.SysProcAttr = &syscall.SysProcAttr{Credential: s.user, Setsid: true}
	return command
}

func (s *site) run(args ...string) result {
	s.Helper()
	return s.pipe("", args...)
}

func (s *site) pipe(stdin string, args ...string) result {
	s.Helper()
	command := s.command(s.program, args...)
	command.Stdin = strings.NewReader(stdin)
	return start(s, command).wait()
}

// background starts a command that is killed, at the latest, when the test ends.
func (s *site) background(name string, args ...string) *process {
	s.Helper()
	p := start(s, s.command(name, args...))
	s.Cleanup(p.kill)
	return p
}

// up starts a controller, and returns when it is ready.
func (s *site) up(args ...string) {
	s.Helper()
	s.controller = start(s, s.command(s.program, append([]string{"up"}, args...)...))
	s.controllers = append(s.controllers, s.controller)
	s.controller.awaitOutput(`"msg":"ready"`)
}

// write makes a file in the home, and gives its path.
func (s *site) write(name, text string) string {
	s.Helper()
	path := filepath.Join(s.home, name)
	testbed.Must(s, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// freeze stops a process until thaw is called or the test ends.
func (s *site) freeze(target *os.Process) (thaw func()) {
	s.Helper()
	own, ownErr := unix.Getsid(0)
	its, itsErr := unix.Getsid(target.Pid)
	if err := errors.Join(ownErr, itsErr); err != nil || its == own {
		s.Fatalf("process %d needs a session of its own to be frozen (%v)", target.Pid, err)
	}
	testbed.Must(s, target.Signal(syscall.SIGSTOP))
	thaw = func() { _ = target.Signal(syscall.SIGCONT) } // it may have been ended meanwhile
	s.Cleanup(thaw)
	return thaw
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func encode[T any](t testing.TB, value T) string {
	t.Helper()
	text, err := json.MarshalIndent(value, "", "  ")
	testbed.Must(t, err)
	return string(text)
}
