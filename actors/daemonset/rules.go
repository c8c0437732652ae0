// Package daemonset holds the rules of a DaemonSet, and the controller that puts its pods on the nodes. The
// controller only proposes. A pod's name derives from its set and its node, so the pod's own rules refuse a second
// one.
package daemonset

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Rules are the pure functions of a DaemonSet.
type Rules struct{}

// State is the fold of one name's commits.
type State struct {
	// Set is nil if the name has never been used.
	Set        *appsv1.DaemonSet
	Status     appsv1.DaemonSetStatus
	CreatedAt  time.Time
	DeletingAt time.Time
	Deleted    bool

	revision string
	applied  uint64
}

// The controller sends these to a set. Each is ignored unless it is about the current manifest.
type (
	counted struct {
		about
		status appsv1.DaemonSetStatus
	}
	emptied struct{ about }
)

type about struct {
	key     events.Key
	applied uint64
}

func (a about) To() reactor.Address { return a.key }

// Exists reports whether the name is taken.
func (s State) Exists() bool { return s.Set != nil && !s.Deleted }

// UID is empty if the name has never been used.
func (s State) UID() string {
	if s.Set == nil {
		return ""
	}
	return string(s.Set.UID)
}

func (s State) deleting() bool { return !s.DeletingAt.IsZero() }

// Summary is what the other actors need to know of a set that has been applied.
func (s State) Summary() protocol.DaemonSetSummary {
	return protocol.DaemonSetSummary{
		Key:              events.DaemonSetKey(s.Set.Namespace, s.Set.Name),
		DaemonSetApplied: events.DaemonSetApplied{DaemonSet: s.Set, Revision: s.revision},
		Applied:          s.applied, Status: s.Status, Deleting: s.deleting(), Deleted: s.Deleted,
	}
}

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, _ time.Time) (entity.Decision, error) {
	decision := entity.Decision{UID: s.UID()}
	switch c := command.(type) {
	case protocol.ApplyDaemonSet:
		return s.apply(c)
	case protocol.DeleteDaemonSet:
		switch {
		case !s.Exists():
			return decision, commands.Refuse(commands.NotFound, "daemonset %q not found", c.Key.Name)
		case c.UID != "" && c.UID != s.UID():
			return decision, commands.Refuse(commands.Conflict, "daemonset %q has the UID %s, not %s", c.Key.Name, s.UID(), c.UID)
		case !s.deleting():
			decision.Events = events.List{events.DaemonSetDeletionRequested{}}
		}
	case counted:
		if c.applied == s.applied && !s.deleting() && !equality.Semantic.DeepEqual(c.status, s.Status) {
			decision.Events = events.List{events.DaemonSetCounted{Status: c.status}}
		}
	case emptied:
		if c.applied == s.applied && s.deleting() && !s.Deleted {
			decision.Events = events.List{events.DaemonSetDeleted{}}
		}
	default:
		return decision, fmt.Errorf("a daemonset does not take %T", command)
	}
	return decision, nil
}

func (s State) apply(c protocol.ApplyDaemonSet) (entity.Decision, error) {
	next := *c.DaemonSet
	next.UID, next.Generation = types.UID(c.UID), 1
	revision := revisionOf(next.Spec.Template)
	if s.Exists() {
		next.UID, next.Generation = s.Set.UID, s.Set.Generation
		switch {
		case s.deleting():
			return entity.Decision{}, commands.Refuse(commands.Unavailable,
				"daemonset %q is still terminating; try again when it is gone", next.Name)
		case !equality.Semantic.DeepEqual(next.Spec.Selector, s.Set.Spec.Selector):
			return entity.Decision{}, commands.RefuseField("spec.selector", "cannot change; delete the daemonset and apply it again")
		case equality.Semantic.DeepEqual(&next, s.Set):
			return entity.Decision{UID: s.UID()}, nil
		case !equality.Semantic.DeepEqual(next.Spec, s.Set.Spec):
			next.Generation++
		}
		// A later build may write the same template otherwise, and that must not roll the pods.
		if equality.Semantic.DeepEqual(next.Spec.Template, s.Set.Spec.Template) {
			revision = s.revision
		}
	}
	return entity.Decision{UID: string(next.UID), Events: events.List{events.DaemonSetApplied{DaemonSet: &next, Revision: revision}}}, nil
}

func revisionOf(template corev1.PodTemplateSpec) string {
	text, _ := json.Marshal(template) // It was read from JSON.
	return digest(string(text))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.HexEncoding.EncodeToString(sum[:]))[:10]
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.DaemonSetApplied:
		if !s.Exists() {
			s = State{CreatedAt: in.Time}
		}
		s.Set, s.revision, s.applied = e.DaemonSet, e.Revision, in.Seq
	case events.DaemonSetCounted:
		s.Status = e.Status
	case events.DaemonSetDeletionRequested:
		s.DeletingAt = in.Time
	case events.DaemonSetDeleted:
		s.Deleted = true
	}
	return s
}

// Effects lists what a set owes, which is nothing: the controller makes its pods, since that knows the nodes.
func (Rules) Effects(State) []entity.Effect { return nil }
