package agent

import (
	"maps"
	"slices"
	"time"

	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// handoverTime is kept back from a notice, for the last output and the last report.
const handoverTime = 20 * time.Second

// A Notice says that the cloud is taking the machine back. Whoever sends it
// repeats it, every few seconds, until the end.
type Notice struct {
	Node    string
	Message string
	// Deadline is when the machine goes.
	Deadline time.Time
}

// To implements reactor.Message.
func (m Notice) To() reactor.Address { return protocol.Agent(m.Node) }

// noticeFor spares the daemon pods. The controller stops those after the workload,
// so that a log shipper can finish.
func (a *agent) noticeFor(slot string) string {
	if protocol.IsDaemonSlot(slot) {
		return ""
	}
	return a.ledger.Notice
}

// stopForNotice stops the workloads without asking the controller, which may be away.
func (a *agent) stopForNotice(notice Notice) error {
	if a.ledger.Notice == "" {
		next := a.ledger
		next.Notice = notice.Message
		if err := a.save(next); err != nil {
			return err
		}
	}
	left := max(notice.Deadline.Sub(a.env.Now())-handoverTime, 0)
	for _, name := range slices.Sorted(maps.Keys(a.ledger.Slots)) {
		if slot := a.ledger.Slots[name]; slot.Started && a.noticeFor(name) != "" {
			a.Runtime.Stop(slot.Claim, slot.graceWithin(left))
		}
	}
	return nil
}

// graceWithin keeps half of the time for the save of a pod's artifacts.
func (s Slot) graceWithin(left time.Duration) time.Duration {
	if s.HasArtifacts {
		left /= 2
	}
	return time.Duration(min(float64(s.GraceSeconds), left.Seconds()) * float64(time.Second))
}
