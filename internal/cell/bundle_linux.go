package cell

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/cell/image"
	"github.com/cellactor/cellactor/internal/cell/kubelet"
	"github.com/cellactor/cellactor/internal/cell/overlay"
	"github.com/cellactor/cellactor/internal/cell/runc"
)

// A configError says that the pod asks for what cannot be had here.
type configError struct{ error }

// A bundle is all that one run of a container needs, on a fresh copy of its image.
type bundle struct {
	// name is unique in the pod.
	name, dir string
	image     image.Image
	root      overlay.Mount
	config    runc.Config
}

// makeBundle gives a bundle for a container or an init container, or the reason
// for which it has to wait. ctx ends if the pod is stopped or the image changed.
func (p *pod) makeBundle(ctx context.Context, spec corev1.Container, name string) (b *bundle, reason string, err error) {
	found, err := p.runtime.images.Get(ctx, image.Request{Name: spec.Image, Policy: spec.ImagePullPolicy})
	switch {
	case errors.Is(err, image.ErrInvalidName):
		return nil, kubelet.InvalidImageName, err
	case errors.Is(err, image.ErrNeverPull):
		return nil, kubelet.ErrImageNeverPull, err
	case err != nil:
		return nil, kubelet.ErrImagePull, err
	}
	b = &bundle{name: name, dir: filepath.Join(p.sandbox.Disk, name), image: found}
	if b.root, err = overlay.New(b.dir, found.Layers, p.runtime.ids.Rootless()); err != nil {
		return nil, kubelet.CreateContainerError, errors.Join(err, os.RemoveAll(b.dir))
	}
	if b.config, err = p.configure(spec, b); err == nil {
		return b, "", nil
	}
	err = errors.Join(err, b.remove())
	if _, ok := errors.AsType[configError](err); ok {
		return nil, kubelet.CreateContainerConfigError, err
	}
	return nil, kubelet.CreateContainerError, err
}

func (p *pod) configure(spec corev1.Container, b *bundle) (config runc.Config, err error) {
	config = runc.Config{
		Root: b.root.Root, Resources: kubelet.ResourcesOf(spec), Namespaces: p.sandbox.Namespaces(),
		Cgroup: p.cgroup.Child(b.name), IDs: p.runtime.ids,
	}
	switch {
	case config.Resources.MemoryBytes > 0 && !config.Cgroup.Memory:
		return config, configError{errors.New("resources.limits.memory: this cell has no memory cgroup")}
	case config.Resources.CPUQuota > 0 && !config.Cgroup.CPU:
		return config, configError{errors.New("resources.limits.cpu: this cell has no CPU cgroup")}
	}
	if config.User, err = runc.LookUpUser(config.Root, b.image.Config.User, config.IDs); errors.Is(err, runc.ErrUnmapped) {
		return config, configError{err}
	} else if err != nil {
		return config, err
	}
	if config.Process, err = kubelet.NewProcess(spec, b.image.Config, p.sandbox.Hostname, config.User.Home); errors.Is(err, kubelet.ErrNoCommand) {
		return config, err
	} else if err != nil {
		return config, configError{err}
	}
	if config.Mounts, err = p.sandbox.Mounts(spec); err != nil {
		return config, configError{err}
	}
	return config, nil
}

// remove follows the end of the bundle's container, if it had one.
func (b *bundle) remove() error {
	if err := b.root.Unmount(); err != nil {
		return err
	}
	return os.RemoveAll(b.dir)
}
