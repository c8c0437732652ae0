package protocol

import (
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Vault is where the values of Secrets and ConfigMaps are sealed.
var Vault = reactor.Address{Kind: "vault"}

// ApplyValues makes sealed values the current ones. UID is used if that creates
// the object. Values that were not sealed are accepted only if nothing changes.
type ApplyValues struct {
	Key    events.Key
	UID    string
	Values events.ValuesApplied
	// Lost is the sequence of values that the vault no longer has. If they are current, they are replaced even by the same.
	Lost uint64
}

// DeleteValues deletes a Secret or a ConfigMap. UID, if set, must match. Below
// is past all that the vault held when the command was sent.
type DeleteValues struct {
	Key   events.Key
	UID   string
	Below uint64
}

// EraseValues succeeds once an object has no sealed message before Below.
type EraseValues struct {
	Key   events.Key
	Below uint64
}

func (m ApplyValues) To() reactor.Address  { return m.Key }
func (m DeleteValues) To() reactor.Address { return m.Key }
func (EraseValues) To() reactor.Address    { return Vault }
