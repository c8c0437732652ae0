// Package sandbox makes what a pod's containers share: namespaces, a network,
// files in /etc and volumes. No process is needed to keep it.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/cell/kubelet"
	"github.com/cellactor/cellactor/internal/cell/network"
	"github.com/cellactor/cellactor/internal/cell/thread"
)

const shmBytes = 64 << 20

// shared are the namespaces of the pod, with their names under /proc.
var shared = map[specs.LinuxNamespaceType]string{specs.NetworkNamespace: "net", specs.IPCNamespace: "ipc", specs.UTSNamespace: "uts"}

// Options say where a sandbox goes.
type Options struct {
	// Dir is made for the sandbox, and removed with it.
	Dir     string
	Network network.Mode
	// Owner marks what is made outside Dir.
	Owner string
	Log   *slog.Logger
}

// A Sandbox is a pod without its containers.
type Sandbox struct {
	// Disk and Memory are directories for whatever else belongs to the pod.
	Disk, Memory string
	Hostname     string

	namespaces map[specs.LinuxNamespaceType]*os.File
	network    *network.Attachment
	volumes    map[string]string
	mounted    []string
}

// New makes a sandbox. If it fails, it leaves nothing behind.
func New(ctx context.Context, pod *corev1.Pod, o Options) (*Sandbox, error) {
	s := &Sandbox{
		Disk: o.Dir, Memory: filepath.Join(o.Dir, "run"), Hostname: kubelet.Hostname(pod),
		namespaces: map[specs.LinuxNamespaceType]*os.File{}, volumes: map[string]string{},
	}
	if err := s.build(ctx, pod, o); err != nil {
		return nil, errors.Join(err, s.Remove(context.WithoutCancel(ctx)))
	}
	return s, nil
}

func (s *Sandbox) build(ctx context.Context, pod *corev1.Pod, o Options) (err error) {
	if err := s.mountMemory(s.Memory, 0, "mode=700"); err != nil {
		return err
	}
	if err := s.mountMemory(s.file("shm"), unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, fmt.Sprintf("mode=1777,size=%d", shmBytes)); err != nil {
		return err
	}
	if err := thread.Disposable(s.makeNamespaces); err != nil {
		return fmt.Errorf("make the pod's namespaces: %w", err)
	}
	s.network, err = network.Attach(ctx, network.Options{Mode: o.Network, Namespace: s.file("net"), Owner: o.Owner, Dir: s.Memory, Log: o.Log})
	if err != nil {
		return err
	}
	for name, content := range map[string]string{
		"hosts":       kubelet.Hosts(pod, s.Address()),
		"hostname":    s.Hostname + "\n",
		"resolv.conf": s.network.ResolvConf,
	} {
		if err := errors.Join(os.WriteFile(s.file(name), []byte(content), 0o600), os.Chmod(s.file(name), 0o644)); err != nil {
			return err
		}
	}
	return s.makeVolumes(pod)
}

// makeNamespaces moves its thread into new namespaces, and keeps them open.
func (s *Sandbox) makeNamespaces() error {
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS); err != nil {
		return err
	}
	if err := unix.Sethostname([]byte(s.Hostname)); err != nil {
		return err
	}
	for kind, name := range shared {
		file, err := os.Open("/proc/thread-self/ns/" + name)
		if err != nil {
			return err
		}
		s.namespaces[kind] = file
	}
	// pasta gives up the right to look at this process's descriptors.
	if err := os.WriteFile(s.file("net"), nil, 0o600); err != nil {
		return err
	}
	return s.mount("/proc/thread-self/ns/net", s.file("net"), "", unix.MS_BIND, "")
}

// Address is the pod's IP address.
func (s *Sandbox) Address() string { return s.network.Address.String() }

// Namespaces are those that each container joins.
func (s *Sandbox) Namespaces() []specs.LinuxNamespace {
	var namespaces []specs.LinuxNamespace
	for kind, file := range s.namespaces {
		// runc refuses a path with a comma, which the sandbox's own may have.
		namespaces = append(namespaces, specs.LinuxNamespace{Type: kind, Path: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd())})
	}
	return namespaces
}

// Remove leaves nothing of the sandbox, whose containers must have gone. A
// repeat goes on from where a failure stopped it.
func (s *Sandbox) Remove(ctx context.Context) error {
	if s.network != nil {
		if err := s.network.Detach(ctx); err != nil {
			return err
		}
	}
	for _, file := range s.namespaces {
		file.Close()
	}
	for i, path := range slices.Backward(s.mounted) {
		if err := unix.Unmount(path, unix.MNT_DETACH); err != nil {
			return &os.PathError{Op: "unmount", Path: path, Err: err}
		}
		s.mounted = s.mounted[:i]
	}
	return os.RemoveAll(s.Disk)
}

func (s *Sandbox) file(name string) string { return filepath.Join(s.Memory, name) }

func (s *Sandbox) mountMemory(path string, flags uintptr, options string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return s.mount("tmpfs", path, "tmpfs", flags, options)
}

func (s *Sandbox) mount(source, path, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, path, kind, flags, options); err != nil {
		return &os.PathError{Op: "mount", Path: path, Err: err}
	}
	s.mounted = append(s.mounted, path)
	return nil
}
