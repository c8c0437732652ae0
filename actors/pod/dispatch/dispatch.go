// Package dispatch holds the steps that take a pod from a granted claim to
// running containers.
package dispatch

import (
	"time"

	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/workload"
)

// The names of the steps, as the log has them.
const (
	// Sandbox makes the pod's namespaces and volumes. It also shows that the
	// cell works, while even a Never pod can still move to another.
	Sandbox = "sandbox"
	// Start hands the pod to the agent. It comes last, and no other step can
	// start a container.
	Start = "start"
)

// Timeout is how long a step may go unanswered before it is sent again.
const Timeout = 10 * time.Second

// Message gives the message that carries out a step, and is safe to repeat. It
// reports false for a step that this build does not have.
func Message(step string, w workload.Workload) (reactor.Message, bool) {
	switch step {
	case Sandbox:
		return protocol.Prepare{Workload: w}, true
	case Start:
		return protocol.Start{Workload: w}, true
	}
	return nil, false
}
