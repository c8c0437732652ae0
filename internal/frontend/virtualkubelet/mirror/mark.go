package mirror

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A mark is all that the node remembers of a pod. It is kept in the pod's own
// condition commands.StageCondition, whose status is one of these.
type mark corev1.PodCondition

const (
	// held means that the pod has no mirror pod. The mark's reason says why.
	held = corev1.ConditionFalse
	// sending means that the pod may have a mirror pod.
	sending = corev1.ConditionUnknown
	// accepted means that the pod has, or has had, a mirror pod.
	accepted = corev1.ConditionTrue
)

const (
	stageSending = "Sending"
	seqFormat    = "as of commit %d"
)

func markOf(pod *corev1.Pod) mark {
	return mark(podspec.Condition(pod.Status, commands.StageCondition))
}

func newMark(status corev1.ConditionStatus, reason, message string) mark {
	return mark{Type: commands.StageCondition, Status: status, Reason: reason, Message: message}
}

func acceptedMark(stage commands.Stage, seq uint64) mark {
	return newMark(accepted, string(stage), fmt.Sprintf(seqFormat, seq))
}

// sendingMark names the log, since only that log can say whether the pod has arrived.
func sendingMark(log, restore string) mark {
	message := "to the controller"
	if log != "" {
		message += " with the log " + log
	}
	if restore != "" {
		message += ", after its restore " + restore
	}
	return newMark(sending, stageSending, message)
}

// seq is that of the last commit that the pod's status has taken in, or 0.
func (m mark) seq() (seq uint64) {
	_, _ = fmt.Sscanf(m.Message, seqFormat, &seq) // Only an accepted mark has a sequence.
	return seq
}

func seqOf(mirrorPod *corev1.Pod) uint64 {
	if mirrorPod == nil {
		return 0
	}
	seq, _ := strconv.ParseUint(mirrorPod.ResourceVersion, 10, 64) // A version that cannot be parsed counts as the oldest.
	return seq
}

// LastRestore gives Facts.Restore from the commits of events.ClusterKey.
func LastRestore(commits []events.Commit) (id string) {
	for _, commit := range commits {
		for _, event := range commit.Events {
			if _, restored := event.(events.Restored); restored {
				id = commit.ID
			}
		}
	}
	return id
}
