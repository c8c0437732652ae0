package protocol

import (
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// AddUser asks the roster to let a key log in.
type AddUser struct{ User events.User }

// RemoveUser asks it to remove one, on behalf of another.
type RemoveUser struct {
	Name string
	By   events.User
}

func (AddUser) To() reactor.Address    { return events.RosterKey }
func (RemoveUser) To() reactor.Address { return events.RosterKey }
