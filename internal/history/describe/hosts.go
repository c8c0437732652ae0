package describe

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/events"
)

// ofHost tells what users and the registrar do to nodes, and the tokens that hosts join with.
func ofHost(event events.Event) string {
	switch e := event.(type) {
	case events.NodeDeclared:
		if e.Source == "" {
			return "Had its declaration withdrawn"
		}
		return because("Declared by the "+string(e.Source), e.Instance, e.Address, labels.Set(e.Labels).String(), taints(e.Taints))
	case events.NodeLabelled:
		return because("Had its labels set", cmp.Or(labels.Set(e.Labels).String(), "none"))
	case events.NodeTainted:
		return because("Had its taints set", cmp.Or(taints(e.Taints), "none"))
	case events.NodeCordoned:
		if e.Force {
			return "Began to drain, by force"
		}
		if e.Drain {
			return "Began to drain"
		}
		return "Cordoned"
	case events.NodeUncordoned:
		return "Uncordoned"
	case events.SlotWrittenOff:
		return because(fmt.Sprintf("Wrote off its %s slot at epoch %d, until that is scrubbed", e.Slot, e.Epoch), e.Message)
	case events.HostRemoved:
		return because("Removed, and its agent cut off", e.Message)
	case events.TokenIssued:
		return "Issued" + aside(e.Node) + ", until " + e.ExpiresAt.UTC().Format(time.RFC3339)
	case events.TokenUsed:
		return fmt.Sprintf("Used by node %s with the key %s", e.Node, e.Key)
	}
	return ""
}

func taints(list []corev1.Taint) string {
	texts := make([]string, len(list))
	for i, taint := range list {
		texts[i] = taint.ToString()
	}
	return strings.Join(texts, ",")
}

func ofDaemonSet(event events.Event) string {
	switch e := event.(type) {
	case events.DaemonSetApplied:
		if e.DaemonSet == nil {
			return "Applied"
		}
		return fmt.Sprintf("Applied as generation %d, revision %s,%s",
			e.DaemonSet.Generation, e.Revision, images(&corev1.Pod{Spec: e.DaemonSet.Spec.Template.Spec}))
	case events.DaemonSetCounted:
		s := e.Status
		return fmt.Sprintf("Counted %d desired, %d current, %d ready, %d updated and %d misscheduled",
			s.DesiredNumberScheduled, s.CurrentNumberScheduled, s.NumberReady, s.UpdatedNumberScheduled, s.NumberMisscheduled)
	case events.DaemonSetDeletionRequested:
		return "Asked to delete its pods and be deleted"
	case events.DaemonSetDeleted:
		return "Deleted, with all its pods"
	}
	return ""
}
