package uplink

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

const (
	// lingerFor is how long a scrub waits for users to read their sessions out.
	lingerFor    = 2 * time.Second
	usageTimeout = 5 * time.Second
	// endHeldFor is how long a question about a session's end is held back. It is within the asker's timeout.
	endHeldFor = reactor.DefaultTimeout / 2
)

var errNoAccess = errors.New("the cell is fake, and runs no container")

// onMessage keeps users' sessions out of the agent's mailbox: they may block,
// and may carry secrets.
func (u *Uplink) onMessage(c *cell, msg *nats.Msg) {
	if agentrpc.IsSessionIO(msg.Subject) {
		go func() { _ = msg.Respond(c.serveSession(msg.Data).Encode()) }() // The user repeats what gets no answer.
		return
	}
	reply := agentrpc.Replier(msg)
	message, err := agentrpc.Decode(msg)
	if err == nil && message.To() != protocol.Agent(c.config.Node) {
		err = errors.New("the message is for " + message.To().String())
	}
	if err != nil {
		reply(nil, err)
		return
	}
	access, hasAccess := c.config.Runtime.(workload.Access)
	toAgent := func() { u.system.Send(reactor.Request{Message: message, Reply: reply}) }
	switch m := message.(type) {
	case agentrpc.OpenSession:
		if !hasAccess {
			reply(nil, errNoAccess)
			return
		}
		reply(nil, c.sessions.Open(m.Session, m.Claim, m.Spec))
	case protocol.AwaitSessionEnd:
		if !hasAccess {
			reply(events.SessionEnd{Reason: events.SessionFailed}, nil)
			return
		}
		go within(endHeldFor, func(ctx context.Context) { reply(c.sessions.AwaitEnd(ctx, m.ID), nil) })
	case agentrpc.Measure:
		if !hasAccess {
			reply(nil, errNoAccess)
			return
		}
		go within(usageTimeout, func(ctx context.Context) { reply(access.Usage(ctx, m.Claim)) })
	case agentrpc.MeasureNode:
		meter, hasMeter := c.config.Runtime.(workload.Meter)
		if !hasMeter {
			reply(nil, errNoAccess)
			return
		}
		go within(usageTimeout, func(ctx context.Context) {
			usage, err := meter.NodeUsage(ctx)
			reply([]workload.Usage{usage}, err)
		})
	case protocol.Scrub:
		if !hasAccess {
			toAgent()
			return
		}
		go within(lingerFor, func(ctx context.Context) {
			c.sessions.Linger(ctx, m.Claim)
			toAgent()
		})
	default:
		toAgent()
	}
}

func (c *cell) serveSession(body []byte) session.Response {
	request, err := session.DecodeRequest(body)
	if c.sessions == nil {
		err = errNoAccess
	}
	if err != nil {
		return session.Response{{Kind: session.Failure, Data: []byte(err.Error())}}
	}
	return c.sessions.Serve(request)
}

func within(timeout time.Duration, do func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	do(ctx)
}
