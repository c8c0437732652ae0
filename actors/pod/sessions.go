package pod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/podspec"
	"github.com/cellactor/cellactor/internal/protocol"
)

// openSession records a session that has a chance to work.
func (s State) openSession(c protocol.OpenSession) (events.List, error) {
	if err := s.find(c.Key.Name, c.UID); err != nil {
		return nil, err
	}
	name := c.Session.Container
	exists := slices.ContainsFunc(podspec.Containers(s.Pod), func(spec corev1.Container) bool { return spec.Name == name })
	running := slices.ContainsFunc(podspec.Statuses(s.Attempt.Status), func(status corev1.ContainerStatus) bool {
		return status.Name == name && status.State.Running != nil
	})
	needsContainer := c.Session.Kind != events.SessionPortForward
	switch {
	case needsContainer && !exists:
		return nil, commands.RefuseField("container", "pod %q has no container %q", c.Key.Name, name)
	case !s.Attempt.Started():
		return nil, commands.Refuse(commands.Conflict, "pod %q is not running: its phase is %s", c.Key.Name, s.Phase())
	case needsContainer && !running:
		return nil, commands.Refuse(commands.Conflict, "the container %q of pod %q is not running", name, c.Key.Name)
	}
	return events.List{c.Session}, nil
}
