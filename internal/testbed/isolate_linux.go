package testbed

import (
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
	if os.Getenv(isolatedVar) != "" {
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
			fmt.Fprintln(os.Stderr, "testbed: bring loopback up:", err)
			return 1
		}
		return m.Run()
	}
	self, err := os.Executable()
	if err != nil {
		fmt.Fprintln(os.Stderr, "testbed:", err)
		return 1
	}

	// Pdeathsig follows the thread that forked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	tests := exec.Command(self, os.Args[1:]...)
	tests.Stdin, tests.Stdout, tests.Stderr = os.Stdin, os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	who := asRoot
	if os.Geteuid() != 0 {
		who = "user"
		tests.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		tests.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		tests.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	tests.Env = append(os.Environ(), isolatedVar+"="+who)
	if err := tests.Start(); err != nil {
		fmt.Fprintln(os.Stderr, "testbed: no namespaces:", err)
		return m.Run()
	}
	if err := tests.Wait(); err != nil {
		return max(tests.ProcessState.ExitCode(), 1)
	}
	return 0
}
