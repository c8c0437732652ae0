package node

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/placement"
)

// What users can do to a node.

// Far above real use, and far below what a commit can hold.
const (
	maxLabels = 256
	maxTaints = 64
)

func (s State) obey(command reactor.Message, now time.Time) (events.List, error) {
	if !s.Exists() || s.Terminated {
		return nil, commands.Refuse(commands.NotFound, "node %q not found", command.To().Name)
	}
	switch c := command.(type) {
	case protocol.Label:
		return s.label(c)
	case protocol.Taint:
		return s.taint(c, now)
	case protocol.Cordon:
		was := cmp.Or(s.Cordon, &events.NodeCordoned{})
		if next := (events.NodeCordoned{Drain: c.Drain || was.Drain, Force: c.Force || was.Force}); s.Cordon == nil || next != *was {
			return events.List{next}, nil
		}
	case protocol.Uncordon:
		if s.Cordon != nil {
			return events.List{events.NodeUncordoned{}}, nil
		}
	case protocol.DeleteNode:
		return s.delete(c)
	}
	return nil, nil
}

func (s State) label(c protocol.Label) (events.List, error) {
	labels, fixed := map[string]string{}, placement.Labels(s.Machine, s.Info.Architecture)
	maps.Copy(labels, s.labels)
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		field, value := "labels["+key+"]", c.Labels[key]
		declared, isDeclared := s.Declared.Labels[key]
		old, has := s.Labels()[key]
		switch {
		case value != nil && has && *value == old:
		case fixed[key] != "" || placement.IsOurs(key):
			return nil, commands.RefuseField(field, "the controller sets it")
		case value == nil && isDeclared:
			return nil, commands.RefuseField(field, "comes from the %s, as %q; change it there", s.Declared.Source, declared)
		case value == nil:
			delete(labels, key)
		case has && !c.Overwrite:
			return nil, commands.RefuseField(field, "already has the value %q, and overwrite is not set", old)
		default:
			labels[key] = *value
		}
	}
	switch {
	case len(labels) > maxLabels:
		return nil, commands.Refuse(commands.TooLarge, "a node may have %d labels", maxLabels)
	case maps.Equal(labels, s.labels):
		return nil, nil
	}
	return events.List{events.NodeLabelled{Labels: labels}}, nil
}

func (s State) taint(c protocol.Taint, now time.Time) (events.List, error) {
	taints := slices.Clone(s.taints)
	for i, change := range slices.Concat(c.Remove, c.Add) {
		same := func(t corev1.Taint) bool {
			return t.Key == change.Key && (change.Effect == "" || t.Effect == change.Effect)
		}
		at, adding := slices.IndexFunc(taints, same), i >= len(c.Remove)
		switch {
		case slices.ContainsFunc(s.Declared.Taints, same):
			return nil, commands.Refuse(commands.Invalid, "the taint %s comes from the %s; change it there", change.Key, s.Declared.Source)
		case !adding:
			taints = slices.DeleteFunc(taints, same)
		case at < 0:
			taints = append(taints, change)
		case taints[at].Value != change.Value && !c.Overwrite:
			return nil, commands.Refuse(commands.Invalid, "the node already has the taint %s, and overwrite is not set", taints[at].ToString())
		default:
			taints[at] = change
		}
	}
	taints = stamped(taints, s.taints, now)
	switch {
	case len(taints) > maxTaints:
		return nil, commands.Refuse(commands.TooLarge, "a node may have %d taints", maxTaints)
	case equality.Semantic.DeepEqual(taints, s.taints):
		return nil, nil
	}
	return events.List{events.NodeTainted{Taints: taints}}, nil
}

// stamped gives each NoExecute taint the time from which tolerationSeconds count.
func stamped(taints, before []corev1.Taint, now time.Time) []corev1.Taint {
	taints = slices.Clone(taints)
	for i, taint := range taints {
		taints[i].TimeAdded = nil
		if at := slices.IndexFunc(before, func(old corev1.Taint) bool { return old.ToString() == taint.ToString() }); at >= 0 {
			taints[i].TimeAdded = before[at].TimeAdded
		} else if taint.Effect == corev1.TaintEffectNoExecute {
			taints[i].TimeAdded = new(metav1.NewTime(now))
		}
	}
	return taints
}

func (s State) delete(c protocol.DeleteNode) (events.List, error) {
	if c.Instance != "" && c.Instance != s.Declared.Instance {
		return nil, commands.Refuse(commands.Conflict, "node %s is not the instance %s", c.Node, c.Instance)
	}
	return s.variant().remove(c.Message), nil
}
