package output

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	headerKept = "Cellactor-Kept"
	// segments is how many parts a container's share is dropped in.
	segments = 8
	// messageOverhead is about what the store adds to a message.
	messageOverhead = 64
)

// A Store keeps output until it is too old, or its own container has printed
// too much since. The stream has no size limit, because under one a noisy pod
// would push out another's last words.
type Store struct {
	js     jetstream.JetStream
	stream jetstream.Stream
}

// OpenStore opens the stream, making it or changing its age limit as needed. A
// maxAge of 0 leaves the limit as it is.
func OpenStore(ctx context.Context, js jetstream.JetStream, maxAge time.Duration) (*Store, error) {
	if maxAge == 0 {
		if stream, err := js.Stream(ctx, Stream); err == nil {
			return &Store{js: js, stream: stream}, nil
		}
	}
	stream, err := js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name:        Stream,
		Description: "What cellactor's containers printed",
		Subjects:    []string{subjectPrefix + ">"},
		Storage:     jetstream.FileStorage,
		MaxAge:      maxAge,
	})
	if err != nil {
		return nil, fmt.Errorf("open the stream %s: %w", Stream, err)
	}
	return &Store{js: js, stream: stream}, nil
}

// Append stores a chunk, unless it has been stored, and drops the container's
// oldest output beyond maxBytes. The tally travels in the last message, so the
// store holds nothing in memory and a restart loses nothing.
func (s *Store) Append(ctx context.Context, source Source, chunk Chunk, maxBytes int64) error {
	subject := source.Subject(chunk.Run)
	last, err := s.last(ctx, source.AllRuns())
	if err != nil {
		return err
	}
	lastOfRun := last
	if last.Sequence != 0 && last.Subject != subject {
		if lastOfRun, err = s.last(ctx, subject); err != nil {
			return err
		}
	}
	if offset, err := strconv.ParseInt(lastOfRun.Header.Get(headerOffset), 10, 64); err == nil && chunk.Offset <= offset {
		return nil
	}

	msg := &nats.Msg{Subject: subject, Header: chunk.header(), Data: chunk.Data}
	kept := parseTally(last.Header.Get(headerKept)).add(int64(msg.Size())+messageOverhead, maxBytes/segments, last.Sequence+1)
	if len(kept.starts) > segments {
		kept.starts = kept.starts[1:]
		err := s.stream.Purge(ctx, jetstream.WithPurgeSubject(source.AllRuns()), jetstream.WithPurgeSequence(kept.starts[0]))
		if err != nil {
			return fmt.Errorf("drop old output: %w", err)
		}
	}
	msg.Header.Set(headerKept, kept.String())
	if _, err := s.js.PublishMsg(ctx, msg, jetstream.WithExpectLastSequenceForSubject(last.Sequence, source.AllRuns())); err != nil {
		return fmt.Errorf("store output: %w", err)
	}
	return nil
}

// last gives a zero message if the subject has none.
func (s *Store) last(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	msg, err := s.stream.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return &jetstream.RawStreamMsg{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("find the end of the output: %w", err)
	}
	return msg, nil
}

// A tally divides what is kept of a container into segments.
type tally struct {
	// bytes is the size of the newest segment.
	bytes int64
	// starts holds the sequence from which each segment runs.
	starts []uint64
}

func (t tally) add(size, segmentSize int64, seq uint64) tally {
	if len(t.starts) == 0 || t.bytes+size > segmentSize {
		return tally{bytes: size, starts: append(t.starts, seq)}
	}
	t.bytes += size
	return t
}

func (t tally) String() string {
	text := strconv.AppendInt(nil, t.bytes, 10)
	for _, start := range t.starts {
		text = strconv.AppendUint(append(text, ' '), start, 10)
	}
	return string(text)
}

func parseTally(text string) tally {
	var t tally
	size, starts, _ := strings.Cut(text, " ")
	t.bytes, _ = strconv.ParseInt(size, 10, 64)
	for field := range strings.FieldsSeq(starts) {
		if start, err := strconv.ParseUint(field, 10, 64); err == nil {
			t.starts = append(t.starts, start)
		}
	}
	return t
}
