package client

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/api/output"
)

// SavedText reads a text that an event names by its subject, such as a termination message. Such a
// text is stored as output, and expires with it.
func (c *Client) SavedText(ctx context.Context, subject string) (text string, found bool, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		stream, err := c.js.Stream(ctx, output.Stream)
		if err != nil {
			return err
		}
		message, err := stream.GetLastMsgForSubject(ctx, subject)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		if err == nil {
			text, found = string(message.Data), true
		}
		return err
	})
	return text, found, err
}
