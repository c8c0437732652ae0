package natsserver

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// Police makes up, in a cluster, for what the embedded server knows by itself. Until ctx
// ends, it learns of the connections that other controllers have admitted and of those that
// close, and closes those whose keys are no longer good.
func (b *Bus) Police(ctx context.Context, nodeKeys func() map[string]bool) error {
	r, isCluster := b.servers.(*remote)
	if !isCluster {
		return nil
	}
	_, err := r.system.Subscribe("$SYS.ACCOUNT.*.DISCONNECT", func(msg *nats.Msg) {
		var event server.DisconnectEventMsg
		if json.Unmarshal(msg.Data, &event) == nil {
			b.forget(event.Client.User, connection{event.Server.ID, event.Client.ID})
		}
	})
	go func() {
		for pause := time.Duration(0); backoff.Sleep(ctx, pause); pause = sweepEvery {
			b.sweep(poll[server.Connz](ctx, r, "CONNZ", `{"auth":true,"limit":1000000}`), nodeKeys)
		}
	}()
	return err
}

// sweep reads the keys after the connections, so that none is newer than they are.
func (b *Bus) sweep(reports []report[server.Connz], nodeKeys func() map[string]bool) {
	if !b.Active() {
		return
	}
	nodes := nodeKeys()
	controller, _ := b.keys.Controller.PublicKey() // It has connected with it.
	for _, one := range reports {
		for _, info := range one.Data.Conns {
			key, l := info.AuthorizedUser, login{connection: connection{one.Server.ID, info.Cid}, run: info.Name}
			user, isUser := b.userWith(key)
			switch {
			case key == controller || key == b.keys.Admin || info.Account == "SYS" ||
				info.Account == "" || info.Account == server.DEFAULT_GLOBAL_ACCOUNT:
			case key == agentrpc.EnrolLogin && one.Data.Now.Sub(info.Start) < enrolWithin:
			case isUser && info.Account == accountOf(user.Account):
				b.adopt(key, l)
			case nodes[key] && info.Account == "CTL":
				l.admitted = true
				b.adopt(key, l)
			case one.Data.Now.Sub(info.Start) > loginWithin:
				b.close(l.connection)
			}
		}
	}
}
