// Package runc runs containers with the runc program.
//
// runc starts a container and exits. The container then falls to this process,
// which must be a subreaper, so its end is known at once and without a helper.
package runc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// patience bounds a call to runc, which an image can stall with a pipe in place
// of a file.
const patience = 2 * time.Minute

const maxMessageBytes = 2 << 10

// Find gives the path of runc.
func Find() (string, error) {
	path, err := exec.LookPath("runc")
	if err != nil {
		return "", errors.New("runc is not on PATH")
	}
	return path, nil
}

// BecomeSubreaper must come before the first Start.
func BecomeSubreaper() error {
	return os.NewSyscallError("become a subreaper", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// A Container is a started container.
type Container struct {
	// Stdout and Stderr are the caller's to read and to close.
	Stdout, Stderr *os.File

	id, bundle string
	rootless   bool
	process    *os.Process
}

// Start runs a container. The id must be unique on the machine. bundle is made,
// and should be in memory, since it holds the environment. An error is runc's
// account of why the command did not start, and nothing is left of it.
func Start(id, bundle string, config Config) (*Container, error) {
	c := &Container{id: id, bundle: bundle, rootless: config.IDs.Rootless()}
	if err := c.start(config); err != nil {
		c.Stdout.Close()
		c.Stderr.Close()
		_ = c.Delete() // mostly there is nothing to delete, and err says more
		return nil, err
	}
	return c, nil
}

func (c *Container) start(config Config) error {
	spec, err := json.Marshal(config.spec())
	if err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(c.bundle, 0o700), os.WriteFile(c.file("config.json"), spec, 0o600)); err != nil {
		return err
	}
	var stdout, stderr *os.File
	if c.Stdout, stdout, err = pipe(); err != nil {
		return err
	}
	defer stdout.Close()
	if c.Stderr, stderr, err = pipe(); err != nil {
		return err
	}
	defer stderr.Close()

	if err := c.runc(stdout, stderr, "run", "--detach", "--pid-file", c.file("pid"), "--bundle", c.bundle, c.id); err != nil {
		return err
	}
	text, err := os.ReadFile(c.file("pid"))
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		return err
	}
	c.process, err = os.FindProcess(pid)
	return err
}

// pipe can be opened again as /dev/stdout by whichever user a container becomes.
func pipe() (r, w *os.File, err error) {
	if r, w, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	if err := w.Chmod(0o622); err != nil {
		return nil, nil, errors.Join(err, r.Close(), w.Close())
	}
	return r, w, nil
}

// Signal signals the container's first process, unless that has ended.
func (c *Container) Signal(signal unix.Signal) { _ = c.process.Signal(signal) }

// Wait gives the exit code, as a shell would, once every process in the
// container has ended.
func (c *Container) Wait() (int, error) {
	state, err := c.process.Wait()
	if err != nil {
		return 0, err
	}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return state.ExitCode(), nil
}

// Delete removes the container's cgroup and bundle.
func (c *Container) Delete() error {
	return errors.Join(c.runc(nil, nil, "delete", "--force", c.id), os.RemoveAll(c.bundle))
}

func (c *Container) runc(stdout, stderr *os.File, args ...string) error {
	program, err := Find()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	log := c.file(args[0] + ".log")
	global := []string{"--root", c.file("state"), "--log", log, "--log-format", "json", "--rootless", strconv.FormatBool(c.rootless)}
	runc := exec.CommandContext(ctx, program, append(global, args...)...)
	// Variables such as NOTIFY_SOCKET would change what runc does.
	runc.Env = []string{"PATH=" + os.Getenv("PATH")}
	if stdout != nil {
		runc.Stdout, runc.Stderr = stdout, stderr
	}
	if err := runc.Run(); err != nil {
		return lastError(log, fmt.Errorf("runc %s: %w", args[0], err))
	}
	return nil
}

// lastError prefers what runc logged to how it exited.
func lastError(log string, fallback error) error {
	text, _ := os.ReadFile(log)
	err := fallback
	for line := range bytes.Lines(text) {
		var entry struct{ Level, Msg string }
		if json.Unmarshal(line, &entry) == nil && entry.Level == "error" {
			err = errors.New(strings.ToValidUTF8(entry.Msg[:min(len(entry.Msg), maxMessageBytes)], ""))
		}
	}
	return err
}

func (c *Container) file(name string) string { return filepath.Join(c.bundle, name) }
