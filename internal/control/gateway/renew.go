package gateway

import (
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

func (u *Users) renewLease(_ command, query commands.Get) ([]byte, error) {
	key, err := keyOf(events.KindPod, query.Namespace, query.Name)
	if err != nil {
		return nil, err
	}
	s := u.Store.Pods.Get(key).State
	if err := s.Find(key.Name, query.UID); err != nil {
		return nil, err
	}
	u.Leases.Renew(key, s.UID())
	return encode(commands.Reply{OK: true, Namespace: key.Namespace, Name: key.Name, UID: s.UID()})
}
