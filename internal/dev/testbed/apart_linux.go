package testbed

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// apartVar names the one test that a test binary was started for.
const apartVar = "CELLACTOR_TEST_APART"

// IsolateProcesses is Isolate with a PID namespace as well: /proc shows only
// what the tests started, and none of it outlives them, however they end.
func IsolateProcesses(m *testing.M) int {
	switch {
	case os.Getenv(isolatedVar) == "":
		return runIsolated(m, syscall.CLONE_NEWPID)
	case os.Getpid() == 1:
		return actAsInit()
	}
	return m.Run()
}

// actAsInit runs the tests as a child, and reaps orphans until that child ends.
func actAsInit() int {
	if err := syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""); err != nil {
		return broken(fmt.Errorf("mount /proc: %w", err))
	}
	self, err := os.Executable()
	if err := errors.Join(err, raiseLoopback()); err != nil {
		return broken(err)
	}
	tests, err := os.StartProcess(self, os.Args, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		return broken(err)
	}
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return broken(err)
		case pid == tests.Pid && status.Exited():
			return status.ExitStatus()
		case pid == tests.Pid:
			return broken(fmt.Errorf("the tests ended on a signal: %s", status.Signal()))
		}
	}
}

// Apart runs a test in parallel with others, in a process with its own network, mounts and process
// IDs. The test's code before the call runs in both processes. TestMain must use IsolateProcesses.
func Apart(t *testing.T, test func()) {
	t.Helper()
	if os.Getenv(apartVar) != t.Name() {
		t.Parallel()
	}
	Alone(t, test)
}

// busy has a place for each test that keeps a core busy. More at once would finish no sooner, and each would starve.
var busy = make(chan struct{}, 2*runtime.NumCPU())

// Busy is Apart for a test that mostly computes, where the others mostly wait.
func Busy(t *testing.T, test func()) {
	t.Helper()
	if os.Getenv(apartVar) != t.Name() {
		t.Parallel()
		busy <- struct{}{}
		defer func() { <-busy }()
	}
	Alone(t, test)
}

// Alone is Apart for a test that needs the machine's cores to itself.
func Alone(t *testing.T, test func()) {
	t.Helper()
	if os.Getenv(apartVar) == t.Name() {
		test()
		return
	}
	NeedNamespaces(t)
	// Pdeathsig follows the thread that forked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	alone, err := isolatedSelf(syscall.CLONE_NEWPID, "-test.v", "-test.run", only)
	Must(t, err)
	alone.Env = append(alone.Env, apartVar+"="+t.Name())
	said, err := alone.CombinedOutput()
	ended := func(verdict string) bool { return strings.Contains(string(said), "--- "+verdict+": "+t.Name()+" (") }
	switch {
	case err == nil && ended("SKIP"):
		t.Skipf("\n%s", said)
	case err != nil || !ended("PASS"):
		t.Fatalf("the test's own process did not pass (%v):\n%s", err, said)
	default:
		t.Logf("\n%s", said)
	}
}
