package wire

import (
	"context"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/session"
	"github.com/cellactor/cellactor/internal/workload"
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

func (m OpenSession) To() reactor.Address { return protocol.Agent(m.Claim.Node) }
func (m Measure) To() reactor.Address     { return protocol.Agent(m.Claim.Node) }

// RequestUsage is Request for a Measure.
func RequestUsage(ctx context.Context, conn *nats.Conn, claim events.Claim) ([]workload.Usage, error) {
	r, err := request(ctx, conn, claim.Node, ToAgent, Measure{Claim: claim})
	return r.Usage, err
}
