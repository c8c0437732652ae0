package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// These are wrapped by the error of a read that cannot go on where it left off.
var (
	// ErrGap says that an archive has taken the next commit from the stream.
	ErrGap = errors.New("the stream lacks a commit")
	// ErrRewound says that the log no longer has what was read, so the reader must start afresh.
	ErrRewound = errors.New("the log has been restored from a backup, or is another")
)

// LogOptions say what to read of the log.
type LogOptions struct {
	// Entity limits the read to the commits that match each part that is set: kind, namespace and name.
	Entity events.Key
	// After is the sequence of the last commit that the reader already has.
	After uint64
	// Since, if set, skips what was stored before it. It has no effect with After.
	Since time.Time
	// Follow waits for new commits until the context ends.
	Follow bool
	// Whole fails with ErrGap rather than pass over a commit that an archive has taken
	// from the stream. It has no effect with Entity.
	Whole bool
}

// Log yields the commits of the event log in order, each once, through any outage.
func (c *Client) Log(ctx context.Context, options LogOptions) iter.Seq2[events.Commit, error] {
	return func(yield func(events.Commit, error) bool) {
		for record, err := range c.Records(ctx, options) {
			var commit events.Commit
			if err == nil {
				commit, err = events.Decode(record.Seq, record.Data)
			}
			if !yield(commit, err) || err != nil {
				return
			}
		}
	}
}

// Records is Log, with the commits as they are stored.
func (c *Client) Records(ctx context.Context, options LogOptions) iter.Seq2[events.Record, error] {
	return iterate(func(emit func(events.Record) error) error {
		subject, err := subjectOf(options.Entity)
		if err != nil {
			return err
		}
		last := events.Record{Seq: options.After}
		whole := options.Whole && options.Entity == events.Key{}
		log := cursor{client: c, stream: events.Stream, subject: subject, last: options.After, since: options.Since, large: true}
		log.check = func(ctx context.Context) error { return c.requireCommit(ctx, last) }
		log.handle = func(seq uint64, message jetstream.Msg) error {
			if whole && seq != last.Seq+1 && (last.Seq > 0 || options.Since.IsZero()) {
				return fmt.Errorf("%w: commit %d is followed by commit %d", ErrGap, last.Seq, seq)
			}
			key, err := events.ParseSubject(message.Subject())
			last = events.Record{Key: key, Seq: seq, Data: message.Data()}
			if err != nil || !options.Entity.Covers(key) {
				return err
			}
			return emit(last)
		}
		if options.Follow {
			return log.follow(ctx)
		}
		return log.drain(ctx)
	})
}

const everyCommit = events.SubjectPrefix + ">"

// requireCommit checks that the log still reaches a record that was read, and has not replaced it with another.
func (c *Client) requireCommit(ctx context.Context, read events.Record) error {
	if read.Seq == 0 {
		return nil
	}
	return c.retry(ctx, func(ctx context.Context) error {
		stream, err := c.js.Stream(ctx, events.Stream)
		if err != nil {
			return err
		}
		if end := stream.CachedInfo().State.LastSeq; end < read.Seq {
			return fmt.Errorf("%w: it ends with commit %d, before commit %d", ErrRewound, end, read.Seq)
		}
		switch stored, err := stream.GetMsg(ctx, read.Seq); {
		case errors.Is(err, jetstream.ErrMsgNotFound):
		case err != nil:
			return err
		case read.Data != nil && !bytes.Equal(stored.Data, read.Data):
			return fmt.Errorf("%w: commit %d is not the one that was read", ErrRewound, read.Seq)
		}
		return nil
	})
}

// subjectOf gives a subject filter that matches at least the commits that the key covers.
func subjectOf(key events.Key) (string, error) {
	// A name must not act as a wildcard.
	for i, part := range []string{string(key.Kind), key.Namespace, strings.ToLower(key.Name)} {
		if part != "" && len(validation.IsDNS1123Subdomain(part)) > 0 || i < 2 && strings.Contains(part, ".") {
			return "", commands.Refuse(commands.Invalid, "%q is not a valid name", part)
		}
	}
	kind, name := cmp.Or(string(key.Kind), "*"), cmp.Or(events.Token(key.Name), "*")
	switch {
	case key.Namespace != "" || key.Kind.Namespaced():
		return events.SubjectPrefix + kind + "." + cmp.Or(key.Namespace, "*") + "." + name, nil
	case key.Kind != "":
		return events.SubjectPrefix + kind + "." + name, nil
	}
	return everyCommit, nil
}

// LogSize is how much the stream holds.
type LogSize struct {
	// Last is the sequence of the newest commit. Commits does not count the commits that archiving has removed.
	Last, Commits, Bytes uint64
	// ClusterID tells one log from another. A restore keeps it.
	ClusterID string
	// Time is when it was measured, by the clock of the NATS server.
	Time time.Time
}

// LogSize measures the stream.
func (c *Client) LogSize(ctx context.Context) (size LogSize, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		stream, err := c.js.Stream(ctx, events.Stream)
		if err == nil {
			info := stream.CachedInfo()
			size = LogSize{
				Last: info.State.LastSeq, Commits: info.State.Msgs, Bytes: info.State.Bytes, ClusterID: info.Config.Metadata[events.ClusterIDKey],
				Time: info.TimeStamp,
			}
		}
		return err
	})
	return size, err
}
