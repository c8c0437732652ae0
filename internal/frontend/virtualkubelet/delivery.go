package virtualkubelet

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/frontend/virtualkubelet/mirror"
)

// A delivery describes the last values that were sent, without holding the values.
type delivery struct {
	digest [sha256.Size]byte
	// seq is the commit from which they hold.
	seq uint64
	// due is when to fetch the values again even if no change is seen. Zero means never.
	due time.Time
}

// values has a Secret or a ConfigMap, or neither if the original does not exist.
type values struct {
	Secret    *corev1.Secret
	ConfigMap *corev1.ConfigMap
}

func (s *dependencies) refresh(ctx context.Context, use *dependencyUse, heard uint64, yield func()) error {
	disturbed := heard > use.last.seq
	if disturbed || !time.Now().Before(use.last.due) {
		wanted, due, err := s.fetch(ctx, use.Dependency)
		if err != nil {
			return err
		}
		text, err := json.Marshal(wanted)
		if err != nil {
			return err
		}
		next := delivery{digest: sha256.Sum256(text), seq: use.last.seq, due: due}
		// Send only what has changed, since even a command that changes nothing is a commit.
		if disturbed || next.digest != use.last.digest {
			yield()
			use.last.digest = [sha256.Size]byte{} // A command that fails may yet have its effect.
			reply, err := s.send(ctx, use.Key, wanted)
			if err != nil {
				return err
			}
			next.seq = max(reply.Seq, heard)
		}
		use.last = next
	}
	if !use.last.due.IsZero() {
		s.queue.AddAfter(use.Key, time.Until(use.last.due))
	}
	return nil
}

func (s *dependencies) send(ctx context.Context, key events.Key, v values) (commands.Reply, error) {
	meta := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{mirror.DependencyLabel: s.Owner.Tag()}}
	switch {
	case v.ConfigMap != nil:
		v.ConfigMap.ObjectMeta = meta
		return s.controller.ApplyConfigMap(ctx, v.ConfigMap, client.WriteOptions{})
	case v.Secret == nil:
		return s.remove(ctx, key)
	}
	// This is the only name without the node's tag, so the Secret may be somebody else's.
	if key == s.networkAgentKey() {
		existing, err := s.controller.Secret(ctx, commands.Get{Namespace: key.Namespace, Name: key.Name})
		if err == nil && existing.Labels[mirror.DependencyLabel] != s.Owner.Tag() {
			err = errors.New("that Secret is not this node's; delete it, or pass another --node-name")
		}
		if err != nil && commands.CodeOf(err) != commands.NotFound {
			return commands.Reply{}, err
		}
	}
	v.Secret.ObjectMeta = meta
	reply, err := s.controller.ApplySecret(ctx, v.Secret, client.WriteOptions{})
	if refusal, refused := errors.AsType[*commands.Error](err); !refused || refusal.Field != "type" {
		return reply, err
	}
	// The original has been created again, as another type.
	if _, err := s.remove(ctx, key); err != nil {
		return commands.Reply{}, err
	}
	return s.controller.ApplySecret(ctx, v.Secret, client.WriteOptions{})
}

// remove leaves alone what does not have this node's label.
func (s *dependencies) remove(ctx context.Context, key events.Key) (reply commands.Reply, err error) {
	var object metav1.Object
	target := commands.Get{Namespace: key.Namespace, Name: key.Name}
	remove := s.controller.DeleteConfigMap
	if key.Kind == events.KindSecret {
		object, err = s.controller.Secret(ctx, target)
		remove = s.controller.DeleteSecret
	} else {
		object, err = s.controller.ConfigMap(ctx, target)
	}
	if err == nil && object.GetLabels()[mirror.DependencyLabel] == s.Owner.Tag() {
		reply, err = remove(ctx, commands.Delete{Namespace: key.Namespace, Name: key.Name, UID: string(object.GetUID())})
	}
	if code := commands.CodeOf(err); code == commands.NotFound || code == commands.Invalid { // Nothing has an invalid name.
		return reply, nil
	}
	return reply, err
}
