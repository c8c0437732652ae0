package agentrpc

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// sessionVerb carries a session.Request as the user sent it, and not as JSON.
const sessionVerb = "io"

// SessionSubject is where a node serves the requests of its sessions.
func SessionSubject(node string) string { return Subject(node, ToAgent, sessionVerb) }

// IsSessionIO reports whether a subject is a SessionSubject.
func IsSessionIO(subject string) bool { return strings.HasSuffix(subject, "."+sessionVerb) }

// OpenSession tells a cell of a session that has been recorded.
type OpenSession struct {
	Claim   events.Claim `json:"claim"`
	Session string       `json:"session"`
	Spec    session.Spec `json:"spec"`
}

// Measure asks what a pod's containers use.
type Measure struct {
	Claim events.Claim `json:"claim"`
}

// MeasureNode asks what a node uses in all.
type MeasureNode struct {
	Node string `json:"node"`
}

func (m MeasureNode) To() reactor.Address { return protocol.Agent(m.Node) }
func (m OpenSession) To() reactor.Address { return protocol.Agent(m.Claim.Node) }
func (m Measure) To() reactor.Address     { return protocol.Agent(m.Claim.Node) }

// agentReasons are those that an agent may give for a session's end.
var agentReasons = []events.SessionReason{
	events.SessionCompleted, events.SessionFailed, events.SessionTimedOut, events.SessionClientLeft, events.SessionClientSilent,
	events.SessionLost,
}

// RequestSessionEnd is Request for a protocol.AwaitSessionEnd.
func RequestSessionEnd(ctx context.Context, conn *nats.Conn, question protocol.AwaitSessionEnd) (events.SessionEnd, error) {
	r, err := request(ctx, conn, question.Claim.Node, ToAgent, question)
	end := r.SessionEnd
	if end.Reason != "" && (end.ExitCode != nil || !slices.Contains(agentReasons, end.Reason)) {
		return events.SessionEnd{}, fault.New(fault.Cell, "the agent's account of a session's end makes no sense")
	}
	return end, err
}

// RequestUsage is Request for a Measure.
func RequestUsage(ctx context.Context, conn *nats.Conn, claim events.Claim) ([]workload.Usage, error) {
	r, err := request(ctx, conn, claim.Node, ToAgent, Measure{Claim: claim})
	return r.Usage, err
}

// RequestNodeUsage is Request for a MeasureNode.
func RequestNodeUsage(ctx context.Context, conn *nats.Conn, node string) (workload.Usage, error) {
	r, err := request(ctx, conn, node, ToAgent, MeasureNode{Node: node})
	if err != nil {
		return workload.Usage{}, err
	}
	if len(r.Usage) != 1 {
		return workload.Usage{}, errors.New("the agent's answer has no figures")
	}
	return r.Usage[0], nil
}
