package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"math"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/vault"
	"github.com/cellactor/cellactor/internal/view"
)

// applyValues seals the values, and only then tells their actor, which gets no
// more than the log will hold.
func (u *Users) applyValues(c command, kind events.Kind) (pending, error) {
	v, err := manifest.OneValues(c.body, kind)
	if err != nil {
		return nil, err
	}
	key := events.Key{Kind: kind, Namespace: cmp.Or(v.Meta.Namespace, commands.DefaultNamespace), Name: v.Meta.Name}
	apply := protocol.ApplyValues{Key: key, UID: c.newUID(key), Values: events.ValuesApplied{
		Labels: v.Meta.Labels, Type: v.Type, Immutable: v.Immutable, Keys: v.Keys(),
		DataDigest:        u.Vault.Digest(key, vault.Contents{Data: v.Data, BinaryData: v.BinaryData}),
		AnnotationsDigest: u.Vault.Digest(key, vault.Contents{Annotations: v.Meta.Annotations}),
	}}

	// A rehearsal keeps what would be refused, or change nothing, out of the vault.
	rehearsal, trial := c, apply
	rehearsal.origin.DryRun, trial.Values.Sealed = true, math.MaxUint64
	reply := u.ask(rehearsal, trial)()
	wait := func() commands.Reply { return reply }
	if repeated := reply.Seq != 0; reply.OK && !repeated && !c.origin.DryRun {
		if !reply.Unchanged {
			if apply.Values.Sealed, err = u.seal(c.ctx, key, v); err != nil {
				return nil, err
			}
		}
		wait = u.ask(c, apply)
	}
	return func() commands.Reply {
		reply := wait()
		reply.Warnings, reply.Created = v.Warnings, reply.UID == apply.UID
		return reply
	}, nil
}

// newUID is for an apply. A repeat, too, must be able to tell whether it created the object.
func (c command) newUID(key events.Key) string {
	if c.origin.Request == "" {
		return uuid.NewString()
	}
	return uuid.NewSHA1(uuid.Nil, []byte(c.origin.Request+key.String())).String()
}

func (u *Users) seal(ctx context.Context, key events.Key, v manifest.Values) (uint64, error) {
	if err := u.Closed(); err != nil {
		return 0, err
	}
	sealed, err := u.Vault.Seal(ctx, key, vault.Contents{Annotations: v.Meta.Annotations, Data: v.Data, BinaryData: v.BinaryData})
	return sealed, unavailable(err)
}

// deletionOf reads the command to delete something other than a pod.
func deletionOf(c command, kind events.Kind) (key events.Key, request commands.Delete, err error) {
	if err := manifest.Document(c.body, &request); err != nil {
		return key, request, err
	}
	if request.GracePeriodSeconds != nil {
		return key, request, commands.RefuseField("gracePeriodSeconds", "a %s has none", kind)
	}
	key, err = keyOf(kind, request.Namespace, request.Name)
	return key, request, err
}

func (u *Users) deleteValues(c command, kind events.Kind) (pending, error) {
	key, request, err := deletionOf(c, kind)
	if err != nil {
		return nil, err
	}
	end, err := u.Vault.End(c.ctx)
	if err != nil {
		return nil, unavailable(err)
	}
	return u.ask(c, protocol.DeleteValues{Key: key, UID: request.UID, Below: end}), nil
}

func (u *Users) getValues(ctx context.Context, kind events.Kind) func(commands.Get) ([]byte, error) {
	return func(query commands.Get) ([]byte, error) {
		key, err := keyOf(kind, query.Namespace, query.Name)
		if err != nil {
			return nil, err
		}
		fold := u.Store.Values.Get(key)
		if fold.State.Current == nil || (query.UID != "" && query.UID != fold.State.UID) {
			return nil, commands.Refuse(commands.NotFound, "%s %q not found", kind, query.Name)
		}
		return u.showValues(ctx, fold)
	}
}

func (u *Users) listValues(ctx context.Context, kind events.Kind, listKind string) func(commands.List) ([]byte, error) {
	return func(query commands.List) ([]byte, error) {
		show := func(fold shell.Fold[values.State]) ([]byte, error) { return u.showValues(ctx, fold) }
		return list(&u.Store.Values, listKind, query, show, func(fold shell.Fold[values.State]) (labels.Set, bool) {
			if fold.State.Current == nil || fold.Key.Kind != kind {
				return nil, false
			}
			return fold.State.Current.Labels, true
		})
	}
}

// showValues gives a ConfigMap whole. Of a Secret it gives only what the log
// has: its values go to the cells that need them, and nowhere else.
func (u *Users) showValues(ctx context.Context, fold shell.Fold[values.State]) ([]byte, error) {
	if fold.Key.Kind == events.KindSecret {
		return json.Marshal(view.Keys(fold))
	}
	contents, err := u.Vault.Unseal(ctx, fold.State.Current.Sealed)
	if err != nil {
		return nil, unavailable(err) // It may just have been replaced.
	}
	v := view.Values(fold)
	v.Meta.Annotations, v.Data, v.BinaryData = contents.Annotations, contents.Data, contents.BinaryData
	return json.Marshal(v.ConfigMap())
}
