package twin

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// A mark is all that the node remembers of a pod. It is kept in the pod's own
// condition commands.StageCondition, whose status is one of these.
type mark corev1.PodCondition

const (
	// held has no twin, for the reason that it gives.
	held = corev1.ConditionFalse
	// sending may have one.
	sending = corev1.ConditionUnknown
	// accepted has, or has had, a twin.
	accepted = corev1.ConditionTrue
)

const (
	stageSending = "Sending"
	seqFormat    = "as of commit %d"
)

func markOf(pod *corev1.Pod) mark {
	return mark(conditionOf(pod.Status.Conditions, commands.StageCondition))
}

func newMark(status corev1.ConditionStatus, reason, message string) mark {
	return mark{Type: commands.StageCondition, Status: status, Reason: reason, Message: message}
}

func acceptedMark(stage commands.Stage, seq uint64) mark {
	return newMark(accepted, string(stage), fmt.Sprintf(seqFormat, seq))
}

// sendingMark names the log, since only that log can say whether the pod has arrived.
func sendingMark(restore string) mark {
	if restore == "" {
		return newMark(sending, stageSending, "to the controller")
	}
	return newMark(sending, stageSending, "to the controller, after its restore "+restore)
}

// seq is that of the last commit that the pod's status has taken in, or 0.
func (m mark) seq() (seq uint64) {
	_, _ = fmt.Sscanf(m.Message, seqFormat, &seq) // The other marks have none.
	return seq
}

func seqOf(twin *corev1.Pod) uint64 {
	if twin == nil {
		return 0
	}
	seq, _ := strconv.ParseUint(twin.ResourceVersion, 10, 64) // Zero is older than any.
	return seq
}

// LastRestore gives Facts.Restore from the commits of events.ClusterKey.
func LastRestore(commits []events.Commit) (id string) {
	for _, commit := range commits {
		if _, restored := commit.Events[0].(events.Restored); restored {
			id = commit.ID
		}
	}
	return id
}
