package gateway

import (
	"strings"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/access"
	"github.com/cellactor/cellactor/internal/session"
)

var (
	viewer   = access.Need{Role: events.Viewer}
	operator = access.Need{Role: events.Operator}
	admin    = access.Need{Role: events.Admin}
)

func everywhere(need access.Need) access.Need {
	need.Everywhere = true
	return need
}

// needs has every subject of a command or a query. The namespace is checked once the body has been read.
var needs = map[string]access.Need{
	commands.GetPod: viewer, commands.ListPods: viewer, commands.PodOutlook: viewer, commands.TopPods: viewer,
	commands.GetDaemonSet: viewer, commands.ListDaemonSets: viewer,
	commands.GetSecret: viewer, commands.ListSecrets: viewer, commands.GetConfigMap: viewer, commands.ListConfigMaps: viewer,
	// A node names the pods that it has.
	commands.GetNode: everywhere(viewer), commands.ListNodes: everywhere(viewer), commands.TopNodes: everywhere(viewer),

	commands.CreatePod: operator, commands.UpdatePod: operator, commands.DeletePod: operator,
	commands.ApplySecret: operator, commands.DeleteSecret: operator, commands.ApplyConfigMap: operator, commands.DeleteConfigMap: operator,
	// A daemon pod runs beside everybody's.
	commands.ApplyDaemonSet: everywhere(operator), commands.DeleteDaemonSet: everywhere(operator),
	commands.LabelNode: everywhere(operator), commands.TaintNode: everywhere(operator), commands.DrainNode: everywhere(operator),
	commands.CordonNode: everywhere(operator), commands.UncordonNode: everywhere(operator),

	commands.AddUser: admin, commands.RemoveUser: admin, commands.ListUsers: admin,
	commands.RegisterNode: everywhere(admin), commands.DeleteNode: everywhere(admin), commands.CreateToken: everywhere(admin),
	commands.Down: everywhere(admin), commands.RecordArchive: everywhere(admin), commands.ReadBackup: everywhere(admin), commands.Resume: everywhere(admin),
}

func authorize(user events.User, subject string) error {
	switch need, known := needs[subject]; {
	case known:
		return access.Check(user, need, subject)
	case strings.HasPrefix(subject, session.Prefix):
		return access.Check(user, operator, "a session")
	case strings.HasPrefix(subject, queryPrefix):
		return commands.Refuse(commands.Invalid, "there is no query %q", subject)
	}
	return commands.Refuse(commands.Invalid, "there is no command %q", subject)
}

// mayTouch refuses an entity in a namespace that is not the sender's.
func (c command) mayTouch(key events.Key) error {
	if !key.Kind.Namespaced() {
		return nil
	}
	return access.CheckNamespace(c.user, key.Namespace)
}
