package gateway

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

// checkPriorityClass refuses a class that does not exist. Path is that of the spec, such as "spec.template.spec".
// Where there is no class at all, or the name is one of Kubernetes' own, a manifest from a cluster only gets a warning.
func (u *Users) checkPriorityClass(spec *corev1.PodSpec, path string) (warnings []string, err error) {
	name, field := spec.PriorityClassName, path+".priorityClassName"
	if name == "" {
		return nil, nil
	}
	anyExists := false
	for key := range u.Store.Tables[events.KindPriorityClass].Listed(events.Key{}) {
		if key.Name == name {
			return nil, nil
		}
		anyExists = true
	}
	if anyExists && !strings.HasPrefix(name, manifest.SystemClassPrefix) {
		return nil, commands.RefuseField(field, "there is no priorityclass %q; cellactor get priorityclasses lists those that exist", name)
	}
	return []string{fmt.Sprintf("%s: has no effect: there is no priorityclass %q", field, name)}, nil
}

// withWarnings adds warnings to a command's reply.
func withWarnings(wait pending, warnings []string) pending {
	return func() commands.Reply {
		reply := wait()
		reply.Warnings = append(reply.Warnings, warnings...)
		return reply
	}
}
