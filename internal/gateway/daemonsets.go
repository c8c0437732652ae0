package gateway

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/view"
)

const daemonSetList = "DaemonSetList"

func (u *Users) applyDaemonSet(c command) (pending, error) {
	decoded, err := manifest.OneDaemonSet(c.body)
	if err != nil {
		return nil, err
	}
	warnings, err := u.Sites.AdmitDaemonSet(decoded.Set)
	if err := cmp.Or(err, u.Closed()); err != nil {
		return nil, err
	}
	apply := protocol.ApplyDaemonSet{DaemonSet: decoded.Set}
	apply.UID = c.newUID(apply.To())
	wait := u.ask(c, apply)
	return func() commands.Reply {
		reply := wait()
		reply.Warnings, reply.Created = slices.Concat(decoded.Warnings, warnings), reply.UID == apply.UID
		return reply
	}, nil
}

func (u *Users) deleteDaemonSet(c command) (pending, error) {
	key, request, err := deletionOf(c, events.KindDaemonSet)
	if err != nil {
		return nil, err
	}
	return u.ask(c, protocol.DeleteDaemonSet{Key: key, UID: request.UID}), nil
}

func showDaemonSet(fold shell.Fold[daemonset.State]) ([]byte, error) {
	return encode(view.DaemonSet(fold))
}

func (u *Users) getDaemonSet(query commands.Get) ([]byte, error) {
	key, err := keyOf(events.KindDaemonSet, query.Namespace, query.Name)
	if err != nil {
		return nil, err
	}
	fold := u.Store.DaemonSets.Get(key)
	if !fold.State.Exists() || query.UID != "" && query.UID != fold.State.UID() {
		return nil, commands.Refuse(commands.NotFound, "daemonset %q not found", query.Name)
	}
	return showDaemonSet(fold)
}

func (u *Users) listDaemonSets(query commands.List) ([]byte, error) {
	return list(&u.Store.DaemonSets, daemonSetList, query, showDaemonSet, func(fold shell.Fold[daemonset.State]) (labels.Set, bool) {
		if !fold.State.Exists() {
			return nil, false
		}
		return fold.State.Set.Labels, true
	})
}
