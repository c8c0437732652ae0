package pod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// openSession records a session that has a chance to work.
func (s State) openSession(c protocol.OpenSession) (events.List, error) {
	if err := s.Find(c.Key.Name, c.UID); err != nil {
		return nil, err
	}
	name := c.Session.Container
	needsContainer := c.Session.Kind != events.SessionPortForward
	copies := c.Session.Kind == events.SessionCopyIn || c.Session.Kind == events.SessionCopyOut
	switch {
	case needsContainer && !podspec.HasContainer(s.Pod, name):
		return nil, commands.RefuseField("container", "pod %q has no container %q", c.Key.Name, name)
	case !s.Attempt.active() || !s.Attempt.Authorized:
		return nil, commands.Refuse(commands.Conflict, "pod %q is not running: its phase is %s", c.Key.Name, s.Phase())
	case copies: // The node knows whether a container that has ended still has its files.
	case needsContainer && !s.mayBeRunning(name):
		return nil, commands.Refuse(commands.Conflict, "the container %q of pod %q is not running", name, c.Key.Name)
	}
	return events.List{c.Session}, nil
}

// mayBeRunning leaves a doubt to the cell. A container runs before its status says so, and until its postStart hook has ended.
func (s State) mayBeRunning(name string) bool {
	hasHook := slices.ContainsFunc(podspec.Containers(s.Pod), func(spec corev1.Container) bool {
		return spec.Name == name && spec.Lifecycle != nil && spec.Lifecycle.PostStart != nil
	})
	statuses := podspec.AllStatuses(s.Attempt.Status)
	return hasHook || !slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool {
		return c.Name == name && (c.State.Terminated != nil || c.State.Waiting != nil && c.State.Waiting.Reason == kubelet.CrashLoopBackOff)
	})
}
