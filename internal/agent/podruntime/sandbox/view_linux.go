package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cyphar/filepath-securejoin/pathrs-lite"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime/runc"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A View is what one run of a container sees of the sandbox.
type View struct {
	// Mounts has parents before children.
	Mounts []specs.Mount
	// Projected has the destinations of the mounts that show Secrets, ConfigMaps and the like.
	Projected []string

	// dir holds the subPaths, and the copies of projections that some are in.
	dir    string
	pinned []string
}

// A binding is one mount of a view.
type binding struct {
	corev1.VolumeMount
	source string
	// own says that the source is the pod's, so that mount points may be made in it.
	own bool
}

// View must follow a successful UpdateVolumes. A volume takes the place of whatever
// else would be at its path.
func (s *Sandbox) View(container corev1.Container, variables kubelet.Variables, readOnlyRoot bool) (*View, error) {
	dir, err := os.MkdirTemp(s.Memory, "view.")
	if err != nil {
		return nil, err
	}
	view := &View{dir: dir}
	s.mu.Lock()
	defer s.mu.Unlock()
	bindings, err := s.bindings(view, container, variables, readOnlyRoot)
	if err == nil {
		view.Mounts, err = mountsOf(bindings)
	}
	if err != nil {
		return nil, errors.Join(err, view.Remove())
	}
	return view, nil
}

func (s *Sandbox) bindings(view *View, c corev1.Container, variables kubelet.Variables, readOnlyRoot bool) (map[string]binding, error) {
	likeRoot := corev1.VolumeMount{ReadOnly: readOnlyRoot}
	bindings := map[string]binding{
		"/dev/shm":         {source: s.file("shm")},
		"/etc/hosts":       {source: s.file("hosts")},
		"/etc/hostname":    {source: s.file("hostname"), VolumeMount: likeRoot},
		"/etc/resolv.conf": {source: s.file("resolv.conf"), VolumeMount: likeRoot},
	}
	if s.pod.Spec.HostIPC {
		bindings["/dev/shm"] = binding{source: "/dev/shm"}
	}
	for _, mount := range c.VolumeMounts {
		i := slices.IndexFunc(s.volumes, func(v *volume) bool { return v.Name == mount.Name })
		if i < 0 {
			return nil, fmt.Errorf("the pod has no volume %q that one of its own containers mounts", mount.Name)
		}
		v := s.volumes[i]
		b := binding{VolumeMount: mount, source: v.path, own: v.HostPath == nil}
		b.ReadOnly = b.ReadOnly || v.projection != nil || v.CSI != nil && podspec.IsTrue(v.CSI.ReadOnly)
		if v.projection != nil {
			view.Projected = append(view.Projected, path.Join("/", mount.MountPath))
		}
		subPath, err := variables.SubPath(mount)
		if err != nil {
			return nil, err
		}
		if subPath != "" {
			if b.source, err = view.pin(v, path.Clean(subPath)); err != nil {
				return nil, fmt.Errorf("failed to prepare subPath for volumeMount %q of container %q: %w", mount.Name, c.Name, err)
			}
		}
		bindings[path.Join("/", mount.MountPath)] = b
	}
	return bindings, nil
}

// pin mounts a part of a volume where no container can change what it is.
func (view *View) pin(v *volume, subPath string) (string, error) {
	dir := v.path
	// A subPath shows no later change, and an update must not take its file away.
	if v.projection != nil {
		var err error
		if dir, err = os.MkdirTemp(view.dir, "copy."); err != nil {
			return "", err
		}
		frozen := projection{dir: dir, group: v.projection.group}
		if err := errors.Join(frozen.open(), frozen.write(v.projection.files)); err != nil {
			return "", err
		}
	}
	if err := makeWithin(dir, subPath, true); err != nil {
		return "", err
	}
	// Whatever a running container has swapped in since, this is inside the volume.
	part, err := pathrs.OpenInRoot(dir, subPath)
	if err != nil {
		return "", err
	}
	defer part.Close()
	info, err := part.Stat()
	if err != nil {
		return "", err
	}
	name := fmt.Sprint("subpath.", len(view.pinned))
	if err := makeWithin(view.dir, name, info.IsDir()); err != nil {
		return "", err
	}
	target := filepath.Join(view.dir, name)
	if err := unix.Mount(fmt.Sprintf("/proc/self/fd/%d", part.Fd()), target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return "", os.NewSyscallError("mount", err)
	}
	view.pinned = append(view.pinned, target)
	return target, nil
}

// makeWithin makes what is missing of a path in dir, and fails if a symlink leads
// out of dir. New directories get the mode of dir.
func makeWithin(dir, name string, isDir bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	top, err := root.Stat(".")
	if err != nil {
		return err
	}
	parts := strings.Split(name, "/")
	for i := range parts {
		part := path.Join(parts[:i+1]...)
		if _, err := root.Stat(part); err == nil {
			continue
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		flags, mode := os.O_CREATE|os.O_EXCL, fs.FileMode(0o644)
		if isDir || i < len(parts)-1 {
			flags, mode = unix.O_DIRECTORY, top.Mode()
			if err := root.Mkdir(part, 0o700); err != nil {
				return err
			}
		}
		made, err := root.OpenFile(part, flags, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(made.Chmod(mode), made.Close()); err != nil {
			return err
		}
	}
	return nil
}

func mountsOf(bindings map[string]binding) ([]specs.Mount, error) {
	var mounts []specs.Mount
	for _, destination := range slices.Sorted(maps.Keys(bindings)) {
		if err := makeMountPoint(bindings, destination); err != nil {
			return nil, fmt.Errorf("make the mount point %s: %w", destination, err)
		}
		mount, err := bindings[destination].mount(destination)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

// makeMountPoint does what runc cannot for a mount inside a read-only volume.
func makeMountPoint(bindings map[string]binding, destination string) error {
	for dir := path.Dir(destination); dir != "/"; dir = path.Dir(dir) {
		parent, nested := bindings[dir]
		if !nested {
			continue
		}
		if !parent.ReadOnly || !parent.own {
			return nil
		}
		info, err := os.Stat(bindings[destination].source)
		if err != nil {
			return err
		}
		return makeWithin(parent.source, strings.TrimPrefix(destination, dir+"/"), info.IsDir())
	}
	return nil
}

func (b binding) mount(destination string) (specs.Mount, error) {
	mount, err := runc.Bind(b.source, destination, b.ReadOnly)
	if err != nil {
		return mount, err
	}
	private := slices.Index(mount.Options, "rprivate")
	switch {
	case isBidirectional(b.VolumeMount):
		mount.Options[private] = "rshared"
	case b.MountPropagation != nil && *b.MountPropagation == corev1.MountPropagationHostToContainer:
		mount.Options[private] = "rslave"
	}
	switch mode := b.RecursiveReadOnly; {
	case mode == nil || *mode == corev1.RecursiveReadOnlyDisabled:
	case !errors.Is(unix.MountSetattr(-1, "", 0, &unix.MountAttr{}), unix.ENOSYS):
		mount.Options = append(mount.Options, "rro")
	case *mode == corev1.RecursiveReadOnlyEnabled:
		return mount, fmt.Errorf("the recursiveReadOnly of volumeMount %q needs Linux 5.12", b.Name)
	}
	return mount, nil
}

func isBidirectional(mount corev1.VolumeMount) bool {
	return mount.MountPropagation != nil && *mount.MountPropagation == corev1.MountPropagationBidirectional
}

// Remove follows the end of the view's container. It removes no file while a
// volume still shows among them.
func (view *View) Remove() error {
	for i, path := range slices.Backward(view.pinned) {
		if err := unmount(path); err != nil {
			return err
		}
		view.pinned = view.pinned[:i]
	}
	return os.RemoveAll(view.dir)
}
