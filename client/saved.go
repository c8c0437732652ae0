package client

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/output"
)

// SavedText reads what an event holds only the subject of, such as a termination
// message. It is output, so it is not found once it has expired.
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
		if found = err == nil; found {
			text = string(message.Data)
		}
		return err
	})
	return text, found, err
}
