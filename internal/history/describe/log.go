package describe

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/cellactor/cellactor/events"
)

// ofLog describes the events about the log and its users, and the effects of a restore on nodes.
func ofLog(event events.Event) string {
	switch e := event.(type) {
	case events.ArchiveWritten:
		return fmt.Sprintf("Archived the commits %d to %d in %s", e.From, e.Through, e.File)
	case events.Archived:
		return "Has its earlier history in the archives"
	case events.BackupBegun:
		return "Began a backup of the log, the secrets and the keys"
	case events.UserAdded:
		return fmt.Sprintf("Added the user %s as %s%s, with the key %s", e.Name, e.Role, aside(strings.Join(e.Namespaces, ", ")), e.Key)
	case events.UserRemoved:
		return "Removed the user " + e.Name
	case events.Restored:
		if e.Damage != "" {
			return because("Paused, to go on with a damaged log", e.Damage)
		}
		return "Restored from a backup of " + e.TakenAt.UTC().Format(time.RFC3339) + ", and paused"
	case events.DownBegun:
		return "Began to delete every pod and end every cell"
	case events.DownFinished:
		return "Finished going down; no pod or cell is left"
	case events.SetDeletionBegun:
		if e.Count == 0 {
			return "Found no pod to delete"
		}
		return fmt.Sprintf("Began to delete %s, %d in all", podSet(e.PodSet), e.Count)
	case events.SetDeletionFinished:
		return "Has asked each of its pods to be deleted"
	case events.Resumed:
		return "Resumed after the restore"
	case events.NodeRestored:
		if e.Unexpected {
			return "Comes from no launch of this log; takes no pod until its agent has given its account"
		}
		return "Restored from a backup; takes no pod until its agent has given its account"
	case events.NodeAccounted:
		strays := make([]string, len(e.Strays))
		for i, claim := range e.Strays {
			strays[i] = claim.Namespace + "/" + claim.Pod
		}
		return because("Had its agent's account, and raised its epochs; pods that the log does not have there",
			cmp.Or(strings.Join(strays, ", "), "none"))
	case events.StrayScrubbed:
		return fmt.Sprintf("Was scrubbed of the pod %s/%s, which the log does not have there", e.Claim.Namespace, e.Claim.Pod)
	case events.NodeSetAside:
		return because("Set aside until somebody deletes it", e.Message)
	}
	return ""
}

func podSet(set events.PodSet) string {
	if len(set.Pods) > 0 {
		return "the pods that were named"
	}
	text := "the pods of every namespace"
	if set.Namespace != "" {
		text = "the pods of the namespace " + set.Namespace
	}
	if set.LabelSelector != "" {
		text += " that match " + set.LabelSelector
	}
	return text
}
