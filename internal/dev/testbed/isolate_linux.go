package testbed

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
)

// Isolate runs the tests in network and mount namespaces of their own, with
// loopback up, and gives their exit code. For a user other than root it adds a
// user namespace in which that user is root. Where namespaces cannot be had,
// the tests run as they are, and NeedNamespaces stops those that would mind.
//
//	func TestMain(m *testing.M) { os.Exit(testbed.Isolate(m)) }
func Isolate(m *testing.M) int {
	if os.Getenv(isolatedVar) == "" {
		return runIsolated(m, 0)
	}
	if err := raiseLoopback(); err != nil {
		return broken(err)
	}
	return m.Run()
}

func runIsolated(m *testing.M, cloneFlags uintptr) int {
	// Pdeathsig follows the thread that forked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	tests, err := isolatedSelf(cloneFlags, os.Args[1:]...)
	if err != nil {
		return broken(err)
	}
	tests.Stdin, tests.Stdout, tests.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := tests.Start(); err != nil {
		fmt.Fprintln(os.Stderr, "testbed: no namespaces:", err)
		return m.Run()
	}
	if err := tests.Wait(); err != nil {
		return max(tests.ProcessState.ExitCode(), 1)
	}
	return 0
}

// isolatedSelf is the test binary in new network and mount namespaces, and in
// any others that cloneFlags ask for.
func isolatedSelf(cloneFlags uintptr, args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	tests := exec.Command(self, args...)
	tests.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: cloneFlags, Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL,
	}
	who := cmp.Or(os.Getenv(isolatedVar), asRoot)
	if os.Geteuid() != 0 {
		who = "user"
		tests.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		tests.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		tests.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	tests.Env = append(os.Environ(), isolatedVar+"="+who)
	return tests, nil
}

func raiseLoopback() error {
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return fmt.Errorf("bring loopback up: %w", err)
	}
	return nil
}

func broken(err error) (exitCode int) {
	fmt.Fprintln(os.Stderr, "testbed:", err)
	return 1
}
