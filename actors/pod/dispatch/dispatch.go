// Package dispatch holds the steps that take a pod from a granted claim to
// running containers.
package dispatch

import (
	"slices"
	"time"

	"github.com/cellactor/cellactor/internal/annotation"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/workload"
)

// The names of the steps, as the log has them. A provider.Fitting is one too.
const (
	// Sandbox makes the pod's namespaces and volumes. It also shows that the
	// cell works, while even a Never pod can still move to another.
	Sandbox = "sandbox"
	// Start hands the pod to the agent. It comes last, and no other step can
	// start a container.
	Start = "start"
)

// Timeout is how long the agent may take over a step before it is sent again.
const Timeout = 10 * time.Second

// cloudTimeout leaves room to queue for a cloud's rate limits.
const cloudTimeout = time.Minute

// Fittings names the steps that a cloud takes for a pod, before all others.
func Fittings(wishes annotation.Settings) []string {
	wanted := map[provider.Fitting]bool{
		provider.Credits:        true,
		provider.SecurityGroups: len(wishes.SecurityGroups) > 0,
		provider.Profile:        wishes.InstanceProfile != "",
		provider.Routes:         len(wishes.CloudRoutes) > 0,
	}
	var steps []string
	for _, fitting := range provider.Fittings {
		if wanted[fitting] {
			steps = append(steps, string(fitting))
		}
	}
	return steps
}

// Call gives the call that carries out a step, and is safe to repeat. It reports
// false for a step that this build does not have.
func Call(step string, w workload.Workload, wishes annotation.Settings) (reactor.Call, bool) {
	switch fitting := provider.Fitting(step); {
	case step == Sandbox:
		return reactor.Call{Message: protocol.Prepare{Workload: w}, Timeout: Timeout}, true
	case step == Start:
		return reactor.Call{Message: protocol.Start{Workload: w}, Timeout: Timeout}, true
	case slices.Contains(provider.Fittings, fitting):
		return reactor.Call{Message: protocol.FitMachine{ID: w.Claim.Node, Fitting: fitting, Wishes: wishes}, Timeout: cloudTimeout}, true
	}
	return reactor.Call{}, false
}
