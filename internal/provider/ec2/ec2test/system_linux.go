package ec2test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// A system is the processes of one boot.
type system struct {
	disk        string
	console     *os.File
	environment []string

	group  cgroup.Group
	init   *os.Process
	killed atomic.Bool
}

// run calls up once the instance's files are its own.
func (s *system) run(network *link, first bool, up func()) (err error) {
	// All tests on the machine share its cgroups, and have the same instance IDs.
	s.group = cgroup.Find().Child("ec2test-" + rand.Text())
	defer func() { err = errors.Join(err, removeGroup(s.group)) }()
	if err := makeGroup(s.group); err != nil {
		return err
	}
	ready, readyEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()

	args := []string{
		"bash", "-c", initScript, "init", "ip-" + strings.ReplaceAll(network.primary.String(), ".", "-"), strconv.FormatBool(first),
	}
	if s.group.Unified {
		// There, an agent takes the highest group in sight.
		args = append([]string{"unshare", "--cgroup"}, args...)
	}
	command := s.command(s.console, args...)
	command.Dir, command.ExtraFiles = s.disk, []*os.File{readyEnd}
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC, Unshareflags: syscall.CLONE_NEWNS, Setsid: true,
	}
	err = network.inside(func() error { return startIn(s.group, command) })
	readyEnd.Close()
	if err != nil {
		return err
	}
	s.init = command.Process
	if said, _ := io.ReadAll(ready); len(said) > 0 {
		up()
	}
	// The kernel ends the rest of a PID namespace before its first process can be waited for.
	if err := command.Wait(); !s.killed.Load() {
		return fmt.Errorf("process 1 ended by itself: %w", err)
	}
	return nil
}

// kill does nothing to a nil system.
func (s *system) kill() {
	if s != nil {
		s.killed.Store(true)
		_ = s.init.Kill() // it may have ended already
	}
}

func (s *system) exec(script string) (string, error) {
	var said bytes.Buffer
	command := s.command(&said, "nsenter", "--target", strconv.Itoa(s.init.Pid), "--all", "bash", "-c", script)
	// What the script leaves running may hold its output open.
	command.WaitDelay = time.Second
	group := s.group
	if group.Unified {
		group = group.Child("init.scope")
	}
	err := startIn(group, command)
	if err == nil {
		err = command.Wait()
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return said.String(), err
}

// command waits for a line of input before it does anything.
func (s *system) command(output io.Writer, args ...string) *exec.Cmd {
	command := exec.Command("bash", append([]string{"-c", `read -r && exec "$@"`, "gate"}, args...)...)
	command.Env, command.Stdout, command.Stderr = s.environment, output, output
	return command
}

func startIn(group cgroup.Group, command *exec.Cmd) error {
	gate, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return err
	}
	for _, dir := range group.Dirs {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(command.Process.Pid)), 0))
	}
	if err == nil {
		_, err = io.WriteString(gate, "\n")
	}
	gate.Close()
	if err != nil {
		return errors.Join(err, command.Wait())
	}
	return nil
}

func makeGroup(group cgroup.Group) error {
	for _, dir := range group.Dirs {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		// A new cpuset of version 1 takes no process until it has these.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if inherited, err := os.ReadFile(filepath.Join(dir, "..", file)); err == nil && !group.Unified {
				if err := os.WriteFile(filepath.Join(dir, file), inherited, 0); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// removeGroup allows for a group that is busy a moment after its last process.
func removeGroup(group cgroup.Group) error {
	for deadline := time.Now().Add(testbed.Timeout); ; time.Sleep(5 * time.Millisecond) {
		if err := group.Remove(); !errors.Is(err, syscall.EBUSY) || time.Now().After(deadline) {
			return err
		}
	}
}
