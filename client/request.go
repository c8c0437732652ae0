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
	answer := new(Answer)
	err = c.retry(ctx, func(ctx context.Context) error {
		reply, err := c.conn.RequestMsgWithContext(ctx, &nats.Msg{Subject: subject, Header: header, Data: data})
		switch {
		case errors.Is(err, nats.ErrMaxPayload):
			return commands.Refuse(commands.TooLarge, "the request has %d bytes, more than one message can hold", len(data))
		case err != nil:
			return err
		case reply.Header.Get(commands.HeaderErrorCode) != "":
			return refusalIn(reply)
		}
		if err := json.Unmarshal(reply.Data, answer); err != nil {
			return fmt.Errorf("read the answer to %s: %w", subject, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return answer, nil
}

func refusalIn(message *nats.Msg) error {
	var reply commands.Reply
	if err := json.Unmarshal(message.Data, &reply); err != nil || reply.Error == nil {
		return commands.Refuse(commands.Internal, "%s", message.Header.Get(commands.HeaderError))
	}
	return reply.Error
}
