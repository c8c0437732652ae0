// Package runc runs containers with the runc program.
//
// runc starts a container and exits. The container then falls to this process,
// which must be a subreaper, so its end is known at once and without a helper.
package runc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// callTimeout bounds a call to runc, which an image can stall with a pipe in place
// of a file.
const callTimeout = 2 * time.Minute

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
	// Process is the first one, and is the caller's to close. If the container has
	// its own process namespace, all others have ended before it does.
	*Process

	id, bundle string
	rootless   bool
	// settings are what a further process shares with the first.
	settings specs.Process
}

// Start runs a container. The id must be unique on the machine. bundle is made,
// and should be in memory, since it holds the environment. An error is runc's
// explanation of why the command did not start, and nothing is left of it.
func Start(id, bundle string, config Config, streams Streams) (*Container, error) {
	spec := config.spec()
	if config.AddDevices != nil {
		if err := config.AddDevices(&spec); err != nil {
			return nil, err
		}
	}
	c := &Container{id: id, bundle: bundle, rootless: config.IDs.Rootless(), settings: *spec.Process}
	spec.Process.Terminal = streams.Terminal
	if streams.Terminal {
		spec.Process.Env = withTerm(spec.Process.Env)
	}
	err := errors.Join(os.Mkdir(bundle, 0o700), writeJSON(c.file("config.json"), spec))
	if err == nil {
		c.Process, err = c.spawn(bundle, streams, "run", "--bundle", bundle)
	}
	if err != nil {
		_ = c.Delete() // mostly there is nothing to delete, and err says more
		return nil, err
	}
	return c, nil
}

// Exec starts a command with the first process's user, environment and powers.
func (c *Container) Exec(command []string, streams Streams) (*Process, error) {
	return c.ExecIn("", nil, command, streams)
}

// ExecIn is Exec in another directory, unless that is empty, and with further variables.
func (c *Container) ExecIn(workdir string, env map[string]string, command []string, streams Streams) (*Process, error) {
	if len(command) == 0 {
		return nil, errors.New("there is no command to run")
	}
	dir, err := os.MkdirTemp(c.bundle, "exec")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	settings := c.settings
	settings.Args, settings.Terminal = command, streams.Terminal
	settings.Cwd = cmp.Or(workdir, settings.Cwd)
	settings.Env = slices.DeleteFunc(slices.Clone(settings.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := env[name]
		return replaced
	})
	for _, name := range slices.Sorted(maps.Keys(env)) {
		settings.Env = append(settings.Env, name+"="+env[name])
	}
	if streams.Terminal {
		settings.Env = withTerm(settings.Env)
		settings.ConsoleSize = &specs.Box{Width: uint(streams.Width), Height: uint(streams.Height)}
	}
	file := filepath.Join(dir, "process.json")
	if err := writeJSON(file, settings); err != nil {
		return nil, err
	}
	return c.spawn(dir, streams, "exec", "--process", file)
}

func withTerm(env []string) []string {
	if slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "TERM=") }) {
		return env
	}
	return append(slices.Clip(env), "TERM=xterm")
}

func writeJSON[T specs.Spec | specs.Process](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

// Delete removes the container's cgroup and bundle.
func (c *Container) Delete() error {
	return errors.Join(c.runc(c.bundle, stdio{}, "delete", "--force", c.id), os.RemoveAll(c.bundle))
}

// runc keeps its log in dir.
func (c *Container) runc(dir string, streams stdio, args ...string) error {
	program, err := Find()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	log := filepath.Join(dir, args[0]+".log")
	global := []string{"--root", c.file("state"), "--log", log, "--log-format", "json", "--rootless", strconv.FormatBool(c.rootless)}
	runc := exec.CommandContext(ctx, program, append(global, args...)...)
	// Variables such as NOTIFY_SOCKET would change what runc does.
	runc.Env = []string{"PATH=" + os.Getenv("PATH")}
	if streams.in != nil {
		runc.Stdin = streams.in
	}
	if streams.out != nil {
		runc.Stdout, runc.Stderr = streams.out, streams.err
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
