package sim

import (
	"time"

	"github.com/cellactor/cellactor/actors/denial"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// sessionPoint is a crash point that only the runs with sessions have.
const sessionPoint = "AwaitSessionEnd"

// A madeUpSession is a command that a user runs in a pod.
type madeUpSession struct {
	endsAt   time.Time
	exitCode int32
}

// scheduleSessions has users run commands in the pods, some of which outlast their pod.
func (w *world) scheduleSessions(within time.Duration) {
	w.sessions = map[string]madeUpSession{}
	if w.oneIn(4) {
		w.dice.weakPoint = sessionPoint
	}
	for range 12 {
		opened := events.SessionOpened{ID: w.newID("session-"), Kind: events.SessionExec, Container: "main"}
		at := time.Duration(w.random.Int64N(int64(within)))
		w.sessions[opened.ID] = madeUpSession{w.now.Add(at + w.between(latency, within)), w.random.Int32N(3)}
		w.commandAfter(at, protocol.OpenSession{Key: events.PodKey(namespace, pick(w, "a", "a", "b")), Session: opened})
	}
}

// awaitSessionEnd holds the answer back, as an agent does.
func (w *world) awaitSessionEnd(question protocol.AwaitSessionEnd, reply reactor.Reply) {
	const held = 15 * time.Second
	s := w.sessions[question.ID]
	if left := s.endsAt.Sub(w.now); left <= held {
		w.after(max(left, 0), func() { reply(events.SessionEnd{ExitCode: &s.exitCode}, nil) })
		return
	}
	w.after(held, func() { reply(events.SessionEnd{}, nil) })
}

// requireTrueEnd leaves it to the auditor that each session is closed once, and before its pod leaves the node.
func (o *oracle) requireTrueEnd(closed events.SessionClosed) {
	s := o.sessions[closed.ID]
	o.require(closed.ExitCode == nil || *closed.ExitCode == s.exitCode && !o.now.Before(s.endsAt),
		"%s is closed with an exit code that its command has not given", closed.ID)
	o.require(closed.ExitCode != nil || closed.Reason == events.SessionPodEnded || closed.Reason == events.SessionPodMoved,
		"%s is closed as %q, which nobody has said", closed.ID, closed.Reason)
}

// scheduleDenials has one user denied far more often than the log may record.
func (w *world) scheduleDenials(within time.Duration) {
	for range 4 * denial.Burst {
		w.after(w.between(latency, within), func() {
			w.toControllers(reactor.Request{
				Message: denial.Record{Key: events.DenialKey("ann", w.now), Denied: events.CommandDenied{Verb: "delete", Kind: "pod"}},
				Origin:  reactor.Origin{By: "ann"}, Reply: reactor.NoReply,
			})
		})
	}
}

// requireBoundedDenials looks at each stretch of commits that ends with the newest. A tombstone starts afresh.
func (o *oracle) requireBoundedDenials(record events.Record) {
	o.denials.apply(record)
	newest, count := o.denials.latest[record.Key], 0
	for fold := newest; fold.Seq > 0 && !fold.Archived(); fold = o.denialBefore(fold) {
		count++
		o.require(count <= denial.Burst+int(newest.Time.Sub(fold.Time)/denial.Interval), "%s has too many commits", record.Key)
	}
}

func (o *oracle) denialBefore(fold entity.Fold[denial.State]) entity.Fold[denial.State] {
	return o.denials.bySeq[o.decode(o.records[fold.Seq-1]).Prev]
}
