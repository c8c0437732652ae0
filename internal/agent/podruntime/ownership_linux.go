package podruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime/runc"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// An input's files belong to the user of each init container in turn, and then to that of the first container that mounts them.
// An image's user is known only once it is pulled, so they change hands just before a container starts. If containers with other
// users run meanwhile, the owner's permissions are given to everybody. Only the pod's containers can reach the volume.
type ownership struct {
	// owner is root at first.
	owner filetree.Owner
	users map[*container]volumeUser
}

type volumeUser struct {
	uid    int
	writes bool
}

func mountsVolume(c corev1.Container, volume string, as func(corev1.VolumeMount) bool) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && as(m) })
}

func inAnyWay(corev1.VolumeMount) bool { return true }

func inPart(m corev1.VolumeMount) bool { return m.SubPath != "" || m.SubPathExpr != "" }

func (p *pod) mayWrite(c corev1.Container, volume string) bool {
	isReadOnly := func(v corev1.Volume) bool { return v.Name == volume && v.CSI != nil && podspec.IsTrue(v.CSI.ReadOnly) }
	writably := func(m corev1.VolumeMount) bool { return !m.ReadOnly }
	return !slices.ContainsFunc(p.Pod.Spec.Volumes, isReadOnly) && mountsVolume(c, volume, writably)
}

// takeInputs follows the making of the container's view, which may have added directories for its subPaths.
func (c *container) takeInputs(ctx context.Context, spec corev1.Container, user runc.User) error {
	if c.ephemeral {
		return nil
	}
	p := c.pod
	p.inputs.owning.Lock()
	defer p.inputs.owning.Unlock()
	for _, v := range p.inputs.volumes {
		if known, has := v.users[c]; has && known.uid == int(user.UID) || !mountsVolume(spec, v.Name, inAnyWay) {
			continue
		}
		if err := c.take(ctx, v, spec, filetree.Owner{UID: int(user.UID), GID: int(user.GID)}); err != nil {
			return fmt.Errorf("give volume %q to the container's user: %w", v.Name, err)
		}
	}
	return nil
}

func (c *container) take(ctx context.Context, v *inputVolume, spec corev1.Container, user filetree.Owner) error {
	p := c.pod
	users := map[*container]volumeUser{}
	p.mu.Lock()
	for other, who := range v.users {
		if other.stage != kubelet.Finished && other != c {
			users[other] = who
		}
	}
	p.mu.Unlock()
	first := slices.IndexFunc(p.Pod.Spec.Containers, func(c corev1.Container) bool { return mountsVolume(c, v.Name, inAnyWay) })
	before, after := v.owner, v.owner
	if len(users) == 0 || c.role != kubelet.Regular || p.Pod.Spec.Containers[first].Name == c.name {
		after = user
	}
	if group, has := p.fsGroup(); has {
		before.GID, after.GID = group, group
	}
	users[c] = volumeUser{uid: user.UID, writes: p.mayWrite(spec, v.Name)}
	if shared := sharedBits(users, after.UID); before != after || shared != 0 || mountsVolume(spec, v.Name, inPart) && after.UID != 0 {
		if err := handOver(ctx, v.dir, before, after, shared); err != nil {
			return err
		}
	}
	v.owner, v.users = after, users
	return nil
}

// sharedBits are those of the owner's permissions that other users need.
func sharedBits(users map[*container]volumeUser, owner int) (bits fs.FileMode) {
	for _, who := range users {
		switch {
		case who.uid == 0 || who.uid == owner:
		case who.writes:
			bits |= 0o700
		default:
			bits |= 0o500
		}
	}
	return bits
}

func handOver(ctx context.Context, dir string, before, after filetree.Owner, shared fs.FileMode) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return adjust(ctx, root, filetree.Top, 0, func(owner filetree.Owner, mode fs.FileMode) (filetree.Owner, fs.FileMode) {
		if owner.UID == before.UID || owner.UID == 0 {
			owner = after
		}
		return owner, mode | mode&shared>>3 | mode&shared>>6
	})
}

func (p *pod) fsGroup() (group int, has bool) {
	if security := p.Pod.Spec.SecurityContext; security != nil && security.FSGroup != nil {
		return int(*security.FSGroup), true
	}
	return 0, false
}

// giveToFSGroup does as a kubelet does with a volume that has files.
func (p *pod) giveToFSGroup(root *os.Root) error {
	group, has := p.fsGroup()
	if !has {
		return nil
	}
	return adjust(p.alive, root, filetree.Top, 0, func(owner filetree.Owner, mode fs.FileMode) (filetree.Owner, fs.FileMode) {
		if mode.IsDir() {
			mode |= fs.ModeSetgid | 0o110
		}
		return filetree.Owner{UID: owner.UID, GID: group}, mode | 0o660
	})
}

type adjustment func(filetree.Owner, fs.FileMode) (filetree.Owner, fs.FileMode)

// adjust changes the owners and modes of a tree in which containers may be at work. It never leaves dir.
func adjust(ctx context.Context, dir *os.Root, name string, depth int, change adjustment) error {
	info, err := dir.Lstat(name)
	if err != nil || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	stat := info.Sys().(*syscall.Stat_t)
	was := filetree.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
	owner, mode := change(was, info.Mode())
	if owner != was {
		err = dir.Lchown(name, owner.UID, owner.GID)
	}
	if err == nil && mode != info.Mode() && mode.Type() != fs.ModeSymlink {
		err = dir.Chmod(name, mode&^fs.ModeSetuid)
	}
	if err != nil || !info.IsDir() || depth > filetree.MaxDepth {
		return err
	}
	inner, err := dir.OpenRoot(name + "/.")
	if err != nil {
		return err
	}
	defer inner.Close()
	entries, err := fs.ReadDir(inner.FS(), filetree.Top)
	for _, entry := range entries {
		if err := adjust(ctx, inner, entry.Name(), depth+1, change); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return err
}
