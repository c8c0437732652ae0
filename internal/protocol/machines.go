package protocol

import (
	"context"
	"fmt"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/reactor"
)

// OrderCells opens a launch.
type OrderCells struct {
	Launch string
	Shape  events.Shape
	Count  int
}

// Disown is accepted if the launch is closed, and closes one that the log has
// never heard of. That commit is what stops a stale controller from calling an
// open launch's machines orphans.
type Disown struct{ Launch string }

// Enroll is accepted once every one of the machines has been a node.
type Enroll struct{ Machines []events.Machine }

// LaunchMachines is answered with []events.Machine.
type LaunchMachines struct {
	Launch string
	Shape  events.Shape
	Count  int
}

// ListMachines is answered with []events.Machine.
type ListMachines struct{}

// ProbeMachine is answered with a bool: whether the machine is confirmed gone.
type ProbeMachine struct{ ID string }

// TerminateMachine succeeds once the machine is confirmed gone.
type TerminateMachine struct{ ID string }

func (m OrderCells) To() reactor.Address     { return events.LaunchKey(m.Launch) }
func (m Disown) To() reactor.Address         { return events.LaunchKey(m.Launch) }
func (Enroll) To() reactor.Address           { return Inventory }
func (LaunchMachines) To() reactor.Address   { return Provider }
func (ListMachines) To() reactor.Address     { return Provider }
func (ProbeMachine) To() reactor.Address     { return Provider }
func (TerminateMachine) To() reactor.Address { return Provider }

// ServeProvider carries out a message that was sent to Provider.
func ServeProvider(ctx context.Context, p provider.Provider, message reactor.Message) (reactor.Result, error) {
	switch m := message.(type) {
	case LaunchMachines:
		return p.Launch(ctx, m.Launch, m.Shape, m.Count)
	case ListMachines:
		return p.List(ctx)
	case ProbeMachine:
		return p.Gone(ctx, m.ID)
	case TerminateMachine:
		return nil, p.Terminate(ctx, m.ID)
	}
	return nil, fmt.Errorf("a provider does not take %T", message)
}
