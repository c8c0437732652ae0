package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A volume is one that some container mounts.
type volume struct {
	corev1.Volume
	path string
	// projection is nil for an emptyDir or a hostPath.
	projection *projection
	// ready is set for good once the volume can be mounted.
	ready bool
}

// makeVolumes passes over a volume that nothing mounts, as a kubelet does.
func (s *Sandbox) makeVolumes() error {
	var mounts []corev1.VolumeMount
	for _, c := range podspec.Containers(s.pod) {
		mounts = append(mounts, c.VolumeMounts...)
	}
	for i, spec := range s.pod.Spec.Volumes {
		uses := slices.DeleteFunc(slices.Clone(mounts), func(m corev1.VolumeMount) bool { return m.Name != spec.Name })
		if len(uses) == 0 {
			continue
		}
		if spec.CSI != nil && spec.CSI.Driver == podspec.Driver {
			spec.EmptyDir = &corev1.EmptyDirVolumeSource{}
		}
		v := &volume{Volume: spec, path: filepath.Join(s.Disk, "volumes", strconv.Itoa(i))}
		var err error
		switch {
		case spec.HostPath != nil:
			v.path = spec.HostPath.Path
		case spec.EmptyDir != nil:
			err = s.makeEmptyDir(v, slices.ContainsFunc(uses, isBidirectional))
		case kubelet.Projection(spec) != nil:
			v.projection = &projection{dir: v.path, group: s.fsGroup()}
			if err = s.mountMemory(v.path, 0, ""); err == nil {
				err = v.projection.open()
			}
		default:
			return fault.New(fault.Permanent, "spec.volumes[%d]: this kind of volume is not supported", i)
		}
		if err != nil {
			return fmt.Errorf("make volume %q: %w", spec.Name, err)
		}
		s.volumes = append(s.volumes, v)
	}
	return nil
}

func (s *Sandbox) makeEmptyDir(v *volume, shared bool) error {
	mode := fs.ModePerm
	err := os.MkdirAll(v.path, 0o700)
	switch {
	case err != nil:
	case v.EmptyDir.Medium == corev1.StorageMediumMemory:
		options := ""
		if size := kubelet.MemoryVolumeBytes(s.pod, v.EmptyDir); size > 0 {
			options = fmt.Sprintf("size=%d", size)
		}
		mode |= fs.ModeSticky
		err = s.mountMemory(v.path, 0, options)
	case shared:
		err = s.mount(v.path, v.path, "", unix.MS_BIND, "")
	}
	if err == nil && shared {
		err = os.NewSyscallError("share the mount", unix.Mount("", v.path, "", unix.MS_SHARED, ""))
	}
	if err != nil {
		return err
	}
	return s.fsGroup().own(v.path, mode|fs.ModeDir)
}

// VolumeDir gives a volume's directory, unless no container mounts the volume.
func (s *Sandbox) VolumeDir(name string) (dir string, found bool) {
	for _, v := range s.volumes {
		if v.Name == name {
			return v.path, true
		}
	}
	return "", false
}

// A group is a pod's fsGroup, or noGroup.
type group int

const noGroup group = -1

func (s *Sandbox) fsGroup() group {
	if security := s.pod.Spec.SecurityContext; security != nil && security.FSGroup != nil {
		return group(*security.FSGroup)
	}
	return noGroup
}

// own gives a file its mode, and lets the group read it. What is made in a
// directory later belongs to the group too.
func (g group) own(path string, mode fs.FileMode) error {
	if g == noGroup {
		return os.Chmod(path, mode)
	}
	if err := os.Chown(path, -1, int(g)); errors.Is(err, unix.EINVAL) {
		return fault.New(fault.Permanent, "spec.securityContext.fsGroup: this cell has no group %d", g)
	} else if err != nil {
		return err
	}
	if mode.IsDir() {
		mode |= fs.ModeSetgid | 0o110
	}
	return os.Chmod(path, mode|0o440)
}

// UpdateVolumes brings the volumes up to date, and fails while one has never been ready to
// mount. A volume that was once ready keeps its files when their source is deleted.
func (s *Sandbox) UpdateVolumes(facts kubelet.Facts) (unfit error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.volumes {
		err := v.update(facts)
		v.ready = v.ready || err == nil
		if !v.ready && unfit == nil {
			unfit = fmt.Errorf("cannot mount volume %q: %w", v.Name, err)
		}
	}
	return unfit
}

func (v *volume) update(facts kubelet.Facts) error {
	switch {
	case v.projection != nil:
		files, err := facts.Files(kubelet.Projection(v.Volume))
		if err != nil {
			return err
		}
		return v.projection.write(files)
	case v.HostPath != nil && !v.ready:
		return prepareHostPath(v.HostPath)
	}
	return nil
}
