package gateway

import (
	"encoding/json"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
)

// maxQueries bounds the queries being answered, and so their memory.
const maxQueries = 256

func (u *Users) onQuery(msg *nats.Msg) {
	u.serveAside(msg, &u.queries, maxQueries, func(c command) ([]byte, error) { return routes[msg.Subject].query(u, c) })
}

func encode[T any](value T) ([]byte, error) { return json.Marshal(value) }

// getPod and getNode also find an object that has ended, and that no list shows.
func (u *Users) getPod(c command, query commands.Get) ([]byte, error) {
	fold, err := u.findPod(c.ctx, query)
	if err != nil {
		return nil, err
	}
	return u.show(c.ctx, new(pod.Object(fold)))
}

func (u *Users) getNode(c command, query commands.Get) ([]byte, error) {
	fold, err := u.findNode(c.ctx, query)
	if err != nil {
		return nil, err
	}
	return encode(node.Object(fold))
}
