package agentrpc

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/events"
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
