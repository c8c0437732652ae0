package gateway

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/control/vault"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

// lostAnnotation takes the place of the data of a listed ConfigMap whose values are lost.
const lostAnnotation = "cellactor/lost"

// applyValues stores the values in the vault before it tells their actor, so that no value enters a mailbox.
func (u *Users) applyValues(c command, kind events.Kind) (pending, error) {
	v, err := manifest.OneValues(c.body, kind)
	if err != nil {
		return nil, err
	}
	key := events.Key{Kind: kind, Namespace: cmp.Or(v.Meta.Namespace, c.home, commands.DefaultNamespace), Name: v.Meta.Name}
	apply := protocol.ApplyValues{Key: key, UID: c.newUID(key), Values: events.ValuesApplied{
		Labels: v.Meta.Labels, Type: v.Type, Immutable: v.Immutable, Keys: v.Keys(),
		DataDigest:        u.Vault.Digest(key, vault.Contents{Data: v.Data, BinaryData: v.BinaryData}),
		AnnotationsDigest: u.Vault.Digest(key, vault.Contents{Annotations: v.Meta.Annotations}),
	}}

	if apply.Lost, err = u.lostValues(c.ctx, key); err != nil {
		return nil, err
	}

	// A dry run comes first, so that an apply that is refused or changes nothing leaves nothing in the vault.
	rehearsal := c
	trial := apply
	rehearsal.origin.DryRun = true
	trial.Values.Sealed = math.MaxUint64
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
		reply.Warnings = v.Warnings
		reply.Created = reply.UID == apply.UID
		return reply
	}, nil
}

// lostValues gives the sequence of an object's current values if the store has lost them, and else 0.
func (u *Users) lostValues(ctx context.Context, key events.Key) (uint64, error) {
	current := u.Store.Values.Get(key).State.Current
	if current == nil {
		return 0, nil
	}
	if lost, err := u.Vault.IsLost(ctx, key, current.Sealed); !lost {
		return 0, unavailable(err)
	}
	return current.Sealed, nil
}

// isCurrent reports whether the fold is still the latest. If not, its values may be missing only because they were replaced.
func isCurrent(store *readmodel.Store, fold entity.Fold[values.State]) bool {
	return store.Values.Get(fold.Key).State.ChangedAt == fold.State.ChangedAt
}

// newUID gives the UID for an apply. A repeat gets the same UID, so that it too can tell whether it created the object.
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
	if err := decode(c, &request); err != nil {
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

func (u *Users) wholeConfigMap(ctx context.Context, key events.Key) (*corev1.ConfigMap, error) {
	fold := u.Store.Values.Get(key)
	if fold.State.Current == nil {
		return nil, commands.Refuse(commands.NotFound, "%s %q not found", key.Kind, key.Name)
	}
	contents, err := u.Vault.Unseal(ctx, key, fold.State.Current.Sealed)
	switch {
	case errors.Is(err, vault.ErrLost) && !isCurrent(u.Store, fold): // It has just been replaced or deleted.
		return u.wholeConfigMap(ctx, key)
	case errors.Is(err, vault.ErrLost):
		return nil, err
	case err != nil:
		return nil, unavailable(err)
	}
	v := values.Outline(fold)
	v.Meta.Annotations, v.Data, v.BinaryData = contents.Annotations, contents.Data, contents.BinaryData
	return v.ConfigMap(), nil
}
