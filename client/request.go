package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/commands"
)

const (
	tryTimeout = 5 * time.Second
	// minTries gives a slow controller longer than an absent one.
	minTries   = 3
	firstPause = 20 * time.Millisecond
	maxPause   = time.Second
)

var errDisconnected = errors.New("the connection is lost")

// retry calls try until it succeeds or fails for good.
func (c *Client) retry(ctx context.Context, try func(context.Context) error) error {
	var last error
	heard, unanswered := time.Now(), 0
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		err := c.tryOnce(ctx, try)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
		case commands.CodeOf(err) == commands.Unavailable:
			last, heard, unanswered = err, time.Now(), 0
		case isUnanswered(err):
			last, unanswered = c.silence(err), unanswered+1
			if c.config.Patience > 0 && time.Since(heard) >= c.config.Patience && unanswered >= minTries {
				return last
			}
		default:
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

func (c *Client) tryOnce(ctx context.Context, try func(context.Context) error) error {
	if c.conn.IsReconnecting() {
		return errDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	return try(ctx)
}

func isUnanswered(err error) bool {
	for _, cause := range []error{
		errDisconnected, context.DeadlineExceeded, nats.ErrNoResponders, nats.ErrTimeout, nats.ErrReconnectBufExceeded,
		jetstream.ErrStreamNotFound, jetstream.ErrJetStreamNotEnabled,
	} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// request sends the same bytes on every try.
func request[Answer, Body any](ctx context.Context, c *Client, subject string, header nats.Header, body Body) (*Answer, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	if data, err = c.exchange(ctx, &nats.Msg{Subject: subject, Header: header, Data: data}); err != nil {
		return nil, err
	}
	answer := new(Answer)
	if err := json.Unmarshal(data, answer); err != nil {
		return nil, fmt.Errorf("read the answer to %s: %w", subject, err)
	}
	return answer, nil
}

// exchange gives the body of the answer to a message, or its refusal.
func (c *Client) exchange(ctx context.Context, message *nats.Msg) (body []byte, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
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
