package gateway

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

// askNode sends a message to a node, unless the command's body is invalid or does not name one.
func (u *Users) askNode(c command, message reactor.Message, invalid error) (pending, error) {
	if err := cmp.Or(invalid, checkName(message.To().Name)); err != nil {
		return nil, err
	}
	return u.ask(c, message), nil
}

func (u *Users) registerNode(c command, host commands.Host) (pending, error) {
	name, err := manifest.Host(host, nil)
	host.Name = name
	return u.askNode(c, protocol.Declaration(host, events.FromCommand), err)
}

func (u *Users) deleteNode(c command, n commands.Node) (pending, error) {
	return u.askNode(c, protocol.DeleteNode{Node: n.Name, Message: "the node was deleted by " + c.origin.By}, nil)
}

func (u *Users) labelNode(c command, l commands.Label) (pending, error) {
	if len(l.Labels) == 0 {
		return nil, commands.RefuseField("labels", "is required; null for a value removes its label")
	}
	plain := map[string]string{}
	for key, value := range l.Labels {
		plain[key] = *cmp.Or(value, new(""))
	}
	return u.askNode(c, protocol.Label{Node: l.Name, Labels: l.Labels, Overwrite: l.Overwrite}, manifest.LabelsAndTaints(nil, plain, nil))
}

func (u *Users) taintNode(c command, t commands.Taint) (pending, error) {
	err := cmp.Or(manifest.Taints(field.NewPath("add"), t.Add, false), manifest.Taints(field.NewPath("remove"), t.Remove, true))
	return u.askNode(c, protocol.Taint{Node: t.Name, Add: t.Add, Remove: t.Remove, Overwrite: t.Overwrite}, err)
}

func (u *Users) cordonNode(c command, n commands.Node) (pending, error) {
	return u.askNode(c, protocol.Cordon{Node: n.Name}, nil)
}

func (u *Users) uncordonNode(c command, n commands.Node) (pending, error) {
	return u.askNode(c, protocol.Uncordon{Node: n.Name}, nil)
}

func (u *Users) drainNode(c command, d commands.Drain) (pending, error) {
	return u.askNode(c, protocol.Cordon{Node: d.Name, NodeCordoned: events.NodeCordoned{Drain: true, Force: d.Force}}, nil)
}
