package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/cell/kubelet"
	"github.com/cellactor/cellactor/internal/fault"
)

func (s *Sandbox) makeVolumes(pod *corev1.Pod) error {
	for i, volume := range pod.Spec.Volumes {
		dir := filepath.Join(s.Disk, "volumes", strconv.Itoa(i))
		var err error
		switch source := volume.EmptyDir; {
		case source == nil:
			return fault.New(fault.Permanent, "spec.volumes[%d]: only emptyDir volumes are supported", i)
		case source.Medium == corev1.StorageMediumMemory:
			options := "mode=777"
			if size := kubelet.MemoryVolumeBytes(pod, source); size > 0 {
				options += fmt.Sprintf(",size=%d", size)
			}
			err = s.mountMemory(dir, 0, options)
		default:
			err = errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o777))
		}
		if err != nil {
			return fmt.Errorf("make volume %q: %w", volume.Name, err)
		}
		s.volumes[volume.Name] = dir
	}
	return nil
}

// Mounts gives what a container sees of the sandbox, parents before children. A
// volume takes the place of whatever else would be at its path.
func (s *Sandbox) Mounts(container corev1.Container) ([]specs.Mount, error) {
	type binding struct {
		source   string
		readOnly bool
	}
	bindings := map[string]binding{
		"/dev/shm":         {source: s.file("shm")},
		"/etc/hosts":       {source: s.file("hosts")},
		"/etc/hostname":    {source: s.file("hostname")},
		"/etc/resolv.conf": {source: s.file("resolv.conf")},
	}
	for _, mount := range container.VolumeMounts {
		source, ok := s.volumes[mount.Name]
		if !ok {
			return nil, fmt.Errorf("the pod has no volume %q", mount.Name)
		}
		bindings[path.Join("/", mount.MountPath)] = binding{source, mount.ReadOnly}
	}

	var mounts []specs.Mount
	for _, destination := range slices.Sorted(maps.Keys(bindings)) {
		b := bindings[destination]
		options, err := bindOptions(b.source, b.readOnly)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, specs.Mount{Destination: destination, Type: "bind", Source: b.source, Options: options})
	}
	return mounts, nil
}

// bindOptions repeats the restrictions of the source's file system, which a user
// namespace is not allowed to lift.
func bindOptions(source string, readOnly bool) ([]string, error) {
	options := []string{"rbind", "rprivate"}
	if !readOnly {
		return options, nil
	}
	var fs unix.Statfs_t
	if err := unix.Statfs(source, &fs); err != nil {
		return nil, &os.PathError{Op: "statfs", Path: source, Err: err}
	}
	for option, flag := range map[string]int64{"nosuid": unix.ST_NOSUID, "nodev": unix.ST_NODEV, "noexec": unix.ST_NOEXEC} {
		if fs.Flags&flag != 0 {
			options = append(options, option)
		}
	}
	return append(options, "ro"), nil
}
