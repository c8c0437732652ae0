package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/session"
)

const (
	tryTimeout = 5 * time.Second
	// minTries gives a slow controller more time than an absent controller.
	minTries   = 3
	firstPause = 20 * time.Millisecond
	maxPause   = time.Second
	// tellAfter is how long refusals must last before OnDelay is called.
	tellAfter = 2 * time.Second
	pingEvery = 5 * time.Second
)

// In a cluster, silence often means that another server has taken over, so a call tries again sooner.
const (
	// The first tries are short, so that a try comes soon after a takeover or an election.
	shortTries, shortTry = 12, 1200 * time.Millisecond
	clusterPause         = 250 * time.Millisecond
	clusterTimeout       = 20 * time.Second
)

var errDisconnected = errors.New("the connection is lost")

type begunKey struct{}

// asBegun marks calls that are part of something under way, and so wait out an outage of any length.
func asBegun(ctx context.Context) context.Context { return context.WithValue(ctx, begunKey{}, true) }

type patientKey struct{}

// Patiently gives a context whose calls wait for an absent controller for at least a minute, which is as long as a
// session does. It is for work that is under way, and would be lost by giving up.
func Patiently(ctx context.Context) context.Context {
	return context.WithValue(ctx, patientKey{}, true)
}

func (c *Client) patienceIn(ctx context.Context) time.Duration {
	if ctx.Value(patientKey{}) != nil {
		return max(c.config.Patience, session.IdleLimit)
	}
	return c.config.Patience
}

// retry calls try until it succeeds or fails for good.
func (c *Client) retry(ctx context.Context, try func(context.Context) error) error {
	return c.retryHeld(ctx, 0, try)
}

// retryHeld is retry for a request whose answer the server may hold back for up to held.
func (c *Client) retryHeld(ctx context.Context, held time.Duration, try func(context.Context) error) error {
	var last error
	heard, unanswered, timeouts := time.Now(), 0, 0
	began, told := heard, false
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		timeout, giveUpAfter := tryTimeout, c.patienceIn(ctx)
		sent := time.Now()
		if c.inCluster() {
			if timeouts < shortTries {
				timeout = held + shortTry
			}
			giveUpAfter = max(giveUpAfter, clusterTimeout)
			if unanswered > 0 {
				pause = min(pause, clusterPause)
			}
		}
		err := refusalOfGuard(c.tryOnce(ctx, timeout, try))
		switch {
		case err != nil && ctx.Err() != nil:
		case isUnanswered(err):
			c.watch.Unanswered(sent.Add(held))
			last = c.silence(err)
			unanswered++
			if errors.Is(err, context.DeadlineExceeded) {
				timeouts++
			}
			if c.config.Patience > 0 && ctx.Value(begunKey{}) == nil && time.Since(heard) >= giveUpAfter && unanswered >= minTries {
				return last
			}
		case commands.CodeOf(err) == commands.Unavailable:
			c.watch.Answered()
			last, heard, unanswered = err, time.Now(), 0
			if c.config.OnDelay != nil && !told && heard.Sub(began) >= tellAfter {
				told = true
				c.config.OnDelay(err)
			}
		default:
			c.watch.Answered()
			return err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			if last == nil {
				return ctx.Err()
			}
			return fmt.Errorf("%w: %w", last, ctx.Err())
		}
	}
}

func (c *Client) tryOnce(ctx context.Context, timeout time.Duration, try func(context.Context) error) error {
	if c.conn.IsReconnecting() {
		return errDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return try(ctx)
}

// refusalOfGuard turns the controller's refusal of a JetStream request into a *commands.Error.
func refusalOfGuard(err error) error {
	if refusal, is := errors.AsType[*jetstream.APIError](err); is && refusal.Code == http.StatusForbidden {
		return commands.Refuse(commands.Forbidden, "%s", refusal.Description)
	}
	return err
}

func isUnanswered(err error) bool {
	if refusal, is := errors.AsType[*jetstream.APIError](err); is && refusal.Code == http.StatusServiceUnavailable {
		return true
	}
	return slices.ContainsFunc([]error{
		errDisconnected, context.DeadlineExceeded, nats.ErrNoResponders, nats.ErrTimeout, nats.ErrReconnectBufExceeded,
		nats.ErrDisconnected, jetstream.ErrStreamNotFound, jetstream.ErrJetStreamNotEnabled,
	}, func(cause error) bool { return errors.Is(err, cause) })
}

// request sends the same bytes on every try.
func request[Answer, Body any](ctx context.Context, c *Client, subject string, header nats.Header, body Body) (*Answer, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	if data, err = c.exchange(ctx, 0, &nats.Msg{Subject: subject, Header: header, Data: data}); err != nil {
		return nil, err
	}
	answer := new(Answer)
	if err := json.Unmarshal(data, answer); err != nil {
		return nil, fmt.Errorf("read the answer to %s: %w", subject, err)
	}
	return answer, nil
}

// valueOf is for a caller of request that gives the answer itself, and no pointer.
func valueOf[Answer any](answer *Answer, err error) (value Answer, _ error) {
	if err != nil {
		return value, err
	}
	return *answer, nil
}

// exchange gives the body of the answer to a message, or its refusal.
func (c *Client) exchange(ctx context.Context, held time.Duration, message *nats.Msg) (body []byte, err error) {
	tries := 0
	err = c.retryHeld(ctx, held, func(ctx context.Context) error {
		tries++
		if message.Header.Get(commands.HeaderMessageID) != "" {
			message.Header.Set(commands.HeaderTry, strconv.Itoa(tries))
		}
		reply, err := c.conn.RequestMsgWithContext(ctx, message)
		switch {
		case errors.Is(err, nats.ErrMaxPayload):
			return commands.Refuse(commands.TooLarge, "the request has %d bytes, more than one message can hold", len(message.Data))
		case err != nil:
			return err
		case reply.Header.Get(commands.HeaderErrorCode) != "":
			return refusalIn(reply)
		}
		body = reply.Data
		return nil
	})
	return body, err
}

func refusalIn(message *nats.Msg) error {
	var reply commands.Reply
	if err := json.Unmarshal(message.Data, &reply); err != nil || reply.Error == nil {
		return commands.Refuse(commands.Internal, "%s", message.Header.Get(commands.HeaderError))
	}
	return reply.Error
}
