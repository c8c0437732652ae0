package history

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/cellactor/cellactor/events"
)

// ofLog tells what is done to the log and its users, and what follows from that for the others.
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
	case events.Resumed:
		return "Resumed after the restore"
	case events.NodeRestored:
		return "Restored from a backup; takes no pod until its agent has given its account"
	case events.NodeAccounted:
		strays := make([]string, len(e.Strays))
		for i, claim := range e.Strays {
			strays[i] = claim.Namespace + "/" + claim.Pod
		}
		return because("Had its agent's account, and raised its epochs; pods that the log does not have there", cmp.Or(strings.Join(strays, ", "), "none"))
	case events.StrayScrubbed:
		return fmt.Sprintf("Was scrubbed of the pod %s/%s, which the log does not have there", e.Claim.Namespace, e.Claim.Pod)
	case events.NodeSetAside:
		return because("Set aside until somebody deletes it", e.Message)
	}
	return ""
}
