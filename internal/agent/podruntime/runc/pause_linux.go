package runc

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/kube/kubelet"
)

const (
	pauseProgram = "/pause"
	pauseUser    = 65535
)

// Whichever program holds this package also serves as the pause process.
func init() {
	if os.Getpid() != 1 || !slices.Equal(os.Args, []string{pauseProgram}) {
		return
	}
	// While SIGCHLD is ignored, the kernel reaps the orphans that fall to this process.
	signal.Ignore()
	for {
		_ = unix.Pause() // it returns only to say that it was interrupted
	}
}

// A Pause is the first process of a namespace that containers share. They can
// look into it, so it is a container too, with no powers and next to no files.
type Pause struct {
	container *Container
	ended     bool
}

// StartPause is like Start. Of the config it takes Namespaces, Cgroup, IDs and
// a Root, which it makes.
func StartPause(id, bundle string, config Config) (*Pause, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(program)
	if err != nil {
		return nil, err
	}
	if info.Mode()&0o001 != 0 && config.IDs.HasUID(pauseUser) && config.IDs.HasGID(pauseUser) {
		config.User.UID, config.User.GID = pauseUser, pauseUser
	}
	config.Process = kubelet.Process{Args: []string{pauseProgram}, Env: []string{"HOME=/", "GOMAXPROCS=1"}, Dir: "/"}
	config.Resources = kubelet.ResourcesOf(corev1.Container{})
	config.Security = Security{Powers: kubelet.Powers{NoNewPrivileges: true, ReadOnlyRoot: true}}
	config.Namespaces = append(slices.Clip(config.Namespaces), specs.LinuxNamespace{Type: specs.PIDNamespace})
	files := libraries(program)
	files[pauseProgram] = program
	for destination, source := range files {
		mount, err := Bind(source, destination, true)
		if err != nil {
			return nil, err
		}
		config.Mounts = append(config.Mounts, mount)
	}
	if err := errors.Join(os.MkdirAll(config.Root, 0o700), os.Chmod(config.Root, 0o755)); err != nil {
		return nil, err
	}
	c, err := Start(id, bundle, config, Streams{})
	if err != nil {
		return nil, fmt.Errorf("start the first process of the shared process namespace: %w", err)
	}
	return &Pause{container: c}, nil
}

// libraries gives the directories that a program needs unless it is static.
func libraries(program string) map[string]string {
	dirs := map[string]string{}
	if file, err := elf.Open(program); err == nil {
		defer file.Close()
		if file.Section(".interp") == nil {
			return dirs
		}
	}
	for _, dir := range []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64"} {
		if _, err := os.Stat(dir); err == nil {
			dirs[dir] = dir
		}
	}
	return dirs
}

// Namespace is for the containers to join.
func (p *Pause) Namespace() specs.LinuxNamespace {
	return specs.LinuxNamespace{Type: specs.PIDNamespace, Path: fmt.Sprintf("/proc/%d/ns/pid", p.container.process.Pid)}
}

// End kills all that is left in the namespace. It is safe to repeat.
func (p *Pause) End() error {
	if p.ended {
		return nil
	}
	p.ended = true
	p.container.Signal(unix.SIGKILL)
	_, err := p.container.Wait()
	return errors.Join(err, p.container.Delete())
}

// KillStragglers ends what a container has left running in a process namespace
// that it shared. runc finds those only by a cgroup, and this by their root.
func KillStragglers(root string) error {
	own, err := os.Stat(root)
	if err != nil {
		return err
	}
	// A process may fork while the others are killed.
	killed := map[int]bool{}
	for before := -1; len(killed) > before; {
		before = len(killed)
		roots, err := filepath.Glob("/proc/[0-9]*/root")
		if err != nil {
			return err
		}
		for _, path := range roots {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			if theirs, err := os.Stat(path); err == nil && os.SameFile(own, theirs) && unix.Kill(pid, unix.SIGKILL) == nil {
				killed[pid] = true
			}
		}
	}
	return nil
}
