package output

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// MessageSubject is where a run's termination message is stored. A container
// wrote it, so it is output, and the log holds only this subject in its place.
func (s Source) MessageSubject(run Run) string { return s.Subject(run) + ".message" }

// PutMessage stores a termination message, unless it has been stored.
func (s *Store) PutMessage(ctx context.Context, subject, text string) error {
	if last, err := s.last(ctx, subject); err != nil || last.Sequence != 0 {
		return err
	}
	if _, err := s.js.Publish(ctx, subject, []byte(text), jetstream.WithExpectLastSequencePerSubject(0)); err != nil {
		return fmt.Errorf("store a termination message: %w", err)
	}
	return nil
}

// Message gives a termination message, or "" once it has expired.
func (s *Store) Message(ctx context.Context, subject string) (string, error) {
	msg, err := s.last(ctx, subject)
	if err != nil {
		return "", fmt.Errorf("read a termination message: %w", err)
	}
	return string(msg.Data), nil
}
