package gateway

import (
	"fmt"
	"strings"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// maxTrustedBytes keeps the answer to a resume within one message, beside its differences.
const maxTrustedBytes = 768 << 10

// addTrusted lists the keys that a restored log lets in. Any of them may have been removed since the backup.
func (u *Users) addTrusted(reply *commands.Reply) {
	var all []commands.Trusted
	for _, user := range u.Roster().Users {
		access := string(user.Role)
		if len(user.Namespaces) > 0 {
			access += " in " + strings.Join(user.Namespaces, ",")
		}
		all = append(all, commands.Trusted{Object: "user/" + user.Name, Key: user.Key, Access: access})
	}
	hasJoined := func(fold entity.Fold[node.State]) bool {
		return fold.State.Machine.IsHost() && fold.State.Key != "" && !fold.State.Terminated
	}
	for _, host := range u.Store.Nodes.Select(hasJoined) {
		all = append(all, commands.Trusted{Object: host.Key.String(), Key: host.State.Key, Access: "host"})
	}
	size := 0
	for i, trusted := range all {
		size += len(`{"object":"","key":"","access":""},` + trusted.Object + trusted.Key + trusted.Access)
		if size > maxTrustedBytes {
			reply.Warnings = append(reply.Warnings,
				fmt.Sprintf("%d more trusted keys do not fit in the answer; see cellactor user list and get nodes", len(all)-i))
			return
		}
		reply.Trusted = append(reply.Trusted, trusted)
	}
}
