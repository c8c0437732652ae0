package gateway

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
)

func (u *Users) commandNode(c command, subject string) (pending, error) {
	message, err := nodeCommand(c, subject)
	if err == nil {
		err = checkName(message.To().Name)
	}
	if err != nil {
		return nil, err
	}
	return u.ask(c, message), nil
}

func nodeCommand(c command, subject string) (reactor.Message, error) {
	switch subject {
	case commands.RegisterNode:
		return read(c, func(host commands.Host) (reactor.Message, error) {
			name, err := manifest.Host(host, nil)
			host.Name = name
			return protocol.Declaration(host, events.FromCommand), err
		})
	case commands.LabelNode:
		return read(c, labelNode)
	case commands.TaintNode:
		return read(c, func(t commands.Taint) (reactor.Message, error) {
			return protocol.Taint{Node: t.Name, Add: t.Add, Remove: t.Remove, Overwrite: t.Overwrite},
				cmp.Or(manifest.Taints(field.NewPath("add"), t.Add, false), manifest.Taints(field.NewPath("remove"), t.Remove, true))
		})
	case commands.DrainNode:
		return read(c, func(d commands.Drain) (reactor.Message, error) {
			return protocol.Cordon{Node: d.Name, NodeCordoned: events.NodeCordoned{Drain: true, Force: d.Force}}, nil
		})
	}
	return read(c, func(n commands.Node) (reactor.Message, error) {
		return map[string]reactor.Message{
			commands.CordonNode:   protocol.Cordon{Node: n.Name},
			commands.UncordonNode: protocol.Uncordon{Node: n.Name},
			commands.DeleteNode:   protocol.DeleteNode{Node: n.Name, Message: "the node was deleted by " + c.origin.By},
		}[subject], nil
	})
}

func labelNode(l commands.Label) (reactor.Message, error) {
	if len(l.Labels) == 0 {
		return nil, commands.RefuseField("labels", "is required; null for a value removes its label")
	}
	plain := map[string]string{}
	for key, value := range l.Labels {
		plain[key] = *cmp.Or(value, new(""))
	}
	return protocol.Label{Node: l.Name, Labels: l.Labels, Overwrite: l.Overwrite}, manifest.LabelsAndTaints(nil, plain, nil)
}

func read[Body any](c command, translate func(Body) (reactor.Message, error)) (reactor.Message, error) {
	var body Body
	if err := manifest.Document(c.body, &body); err != nil {
		return nil, err
	}
	return translate(body)
}
