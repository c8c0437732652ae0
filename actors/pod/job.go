package pod

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A Job's pod tells the Job of its end, and keeps its name until the Job has recorded that.
// The Job's counts thus never depend on a pod that is still listed.

type counted struct {
	key events.Key
	uid string
}

func (c counted) To() reactor.Address { return c.key }

// awaitsCount reports whether the pod's Job has yet to record the pod's end.
func (s State) awaitsCount() bool { return s.Job != nil && !s.Counted }

// tend carries out a Job's wish. The decision's UID is that of the pod which then has the name.
func (s State) tend(c protocol.TendPod, now time.Time) (decision entity.Decision, err error) {
	uid := c.Member.UID
	switch {
	case !s.HasHad(uid) && c.Wish == protocol.Create && !s.Exists():
		decision = entity.Record(events.PodCreated{Pod: podspec.OfJob(c.Job, c.Member), Job: &c.Origin})
		if len(c.Inputs) > 0 {
			decision.Events = append(decision.Events, events.InputsChosen{Inputs: c.Inputs})
		}
		decision.UID = uid
	case !s.HasHad(uid):
		decision = entity.Record(events.Forestalled{UID: uid})
	case s.Exists() && s.UID() == uid:
		decision.UID = uid
		if c.Wish == protocol.Remove && s.Final == nil && s.Deletion == nil {
			decision.Events, err = s.delete(protocol.DeletePod{Key: s.key()}, now)
		}
	}
	return decision, err
}

// tellJob waits with the end until the slot is given back. The next try then cannot overlap this one, and the output is complete.
func (s State) tellJob() []entity.Effect {
	if !s.awaitsCount() {
		return nil
	}
	news := protocol.PodNews{Job: events.JobKey(s.Pod.Namespace, s.Job.Job), Origin: *s.Job, CutShort: s.CutShort}
	if s.Final != nil && (!s.Attempt.Holds() || s.kept()) {
		news.End = &protocol.PodEnd{Status: Object(entity.Fold[State]{State: s}).Status, Dollars: s.Dollars, Artifacts: s.Files.Saved}
		if s.kept() {
			news.End.Dollars += s.Attempt.dollarsUntil(s.Attempt.KeptUntil)
		}
		return []entity.Effect{{ID: "end/" + s.UID(), Message: news, Then: entity.OnSuccess(counted{s.key(), s.UID()})}}
	}
	if s.Final == nil && s.Pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure {
		for _, container := range podspec.Statuses(statusOfContainers(entity.Fold[State]{State: s})) {
			news.Restarts += container.RestartCount
		}
	}
	if news.Restarts == 0 && !news.CutShort {
		return nil
	}
	return []entity.Effect{{ID: fmt.Sprint("news/", s.UID(), "/", news.Restarts, "/", news.CutShort), Message: news}}
}

func (s State) counted(c counted) events.List {
	if c.uid != s.UID() || !s.awaitsCount() {
		return nil
	}
	facts := events.List{events.PodCounted{}}
	switch succeeded := s.Final.Phase == corev1.PodSucceeded; {
	case s.Attempt.Holds():
	case s.Deletion != nil:
		facts = append(facts, events.PodDeleted{})
	case succeeded && s.Job.ExpiresIfSucceeded, !succeeded && s.Job.ExpiresIfFailed:
		facts = append(facts, events.PodExpired{})
	}
	return facts
}
