package pod

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// maxOpenSessions bounds the state and its effects. It is above a node's own limit, so only a silent node lets a pod reach it.
const maxOpenSessions = 128

// A Session has been opened, and its end is not yet recorded.
type Session struct {
	ID   string
	Kind events.SessionKind
	User string
}

func (o Session) closed(end events.SessionEnd) events.SessionClosed {
	return events.SessionClosed{ID: o.ID, Kind: o.Kind, User: o.User, SessionEnd: end}
}

// sessionAnswered has a zero end for a session that goes on.
type sessionAnswered struct {
	about
	id  string
	end events.SessionEnd
}

func (a Attempt) sessionIndex(id string) int {
	return slices.IndexFunc(a.Sessions, func(open Session) bool { return open.ID == id })
}

// withSession leaves out a session of an earlier release, whose end nobody knows.
func (a Attempt) withSession(opened events.SessionOpened, user string) []Session {
	if opened.ID == "" {
		return a.Sessions
	}
	return append(slices.Clip(a.Sessions), Session{ID: opened.ID, Kind: opened.Kind, User: user})
}

func (a Attempt) withoutSession(id string) []Session {
	return slices.DeleteFunc(slices.Clone(a.Sessions), func(open Session) bool { return open.ID == id })
}

// openSession records a session that has a chance to work.
func (s State) openSession(c protocol.OpenSession) (events.List, error) {
	if err := s.Find(c.Key.Name, c.UID); err != nil {
		return nil, err
	}
	name := c.Session.Container
	needsContainer := c.Session.Kind != events.SessionPortForward
	copies := c.Session.Kind == events.SessionCopyIn || c.Session.Kind == events.SessionCopyOut
	switch {
	case s.Attempt.sessionIndex(c.Session.ID) >= 0:
		return nil, nil
	case needsContainer && !podspec.HasContainer(s.Pod, name):
		return nil, commands.RefuseField("container", "pod %q has no container %q", c.Key.Name, name)
	case !s.Attempt.active() || !s.Attempt.Authorized:
		return nil, commands.Refuse(commands.Conflict, "pod %q is not running: its phase is %s", c.Key.Name, s.Phase())
	case len(s.Attempt.Sessions) >= maxOpenSessions:
		return nil, commands.Refuse(commands.Conflict, "pod %q has %d sessions whose end its node has yet to report", c.Key.Name, maxOpenSessions)
	case copies: // The node knows whether a container that has ended still has its files.
	case needsContainer && !s.mayBeRunning(name):
		return nil, commands.Refuse(commands.Conflict, "the container %q of pod %q is not running", name, c.Key.Name)
	}
	return events.List{c.Session}, nil
}

// mayBeRunning leaves a doubt to the cell. A container runs before its status says so, and until its postStart hook has ended.
func (s State) mayBeRunning(name string) bool {
	hasHook := slices.ContainsFunc(podspec.Containers(s.Pod), func(spec corev1.Container) bool {
		return spec.Name == name && spec.Lifecycle != nil && spec.Lifecycle.PostStart != nil
	})
	statuses := podspec.AllStatuses(s.Attempt.Status)
	return hasHook || !slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool {
		return c.Name == name && (c.State.Terminated != nil || c.State.Waiting != nil && c.State.Waiting.Reason == kubelet.CrashLoopBackOff)
	})
}

// awaitSessionEnds goes on while the claim is being released, since an attach gets its exit code just as the attempt ends.
// That end starts each question afresh, so that none sits out a backoff while the node goes.
func (s State) awaitSessionEnds() (effects []entity.Effect) {
	claim := s.Attempt.Claim
	for _, open := range s.Attempt.Sessions {
		effect := entity.Effect{ID: s.effectID(fmt.Sprintf("session/%s/%t", open.ID, s.Attempt.active()))}
		question := protocol.AwaitSessionEnd{Claim: claim, ID: open.ID}
		effects = append(effects, entity.Asking(effect, question, func(end events.SessionEnd, err error) reactor.Message {
			switch {
			case err == nil:
				return sessionAnswered{about{claim}, open.ID, end}
			case fault.ClassOf(err) == fault.Cell: // An earlier release's agent does not know the question.
				return sessionAnswered{about{claim}, open.ID, events.SessionEnd{Reason: events.SessionUntracked}}
			}
			return nil
		}))
	}
	return effects
}

func (s State) sessionAnswered(c sessionAnswered) events.List {
	at := s.Attempt.sessionIndex(c.id)
	if at < 0 || c.end.IsZero() {
		return nil
	}
	return events.List{s.Attempt.Sessions[at].closed(c.end)}
}

// closeSessions is for a pod that has left its node, which can then be asked no more.
func (s State) closeSessions() (facts events.List) {
	end := events.SessionEnd{Reason: events.SessionPodMoved}
	if s.Final != nil {
		end.Reason = events.SessionPodEnded
	}
	for _, open := range s.Attempt.Sessions {
		facts = append(facts, open.closed(end))
	}
	return facts
}
