package eventlog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/system/streams"
)

// JetStream is the Log in the stream events.Stream. An append is on disk when
// it is acknowledged only if the server syncs every write.
type JetStream struct {
	js        jetstream.JetStream
	stream    jetstream.Stream
	clusterID string
	appender  appender
}

// Open opens the log, which has the given number of replicas, and creates it if there is none. It
// refuses a stream whose settings could lose history.
func Open(ctx context.Context, js jetstream.JetStream, replicas int) (*JetStream, error) {
	stream, err := js.Stream(ctx, events.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = js.CreateStream(ctx, newStreamConfig(replicas, uuid.NewString()))
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // Another controller was quicker.
		stream, err = js.Stream(ctx, events.Stream)
	}
	if err == nil {
		err = streams.CheckLasting(stream.CachedInfo().Config, newStreamConfig(replicas, ""))
	}
	if err != nil {
		return nil, fmt.Errorf("open the stream %s: %w", events.Stream, err)
	}
	clusterID := stream.CachedInfo().Config.Metadata[events.ClusterIDKey]
	if clusterID == "" {
		return nil, fmt.Errorf("the stream %s has no cluster ID, so cellactor did not make it", events.Stream)
	}
	return &JetStream{js: js, stream: stream, clusterID: clusterID, appender: appender{js: js, timeout: streams.CallLimit(replicas)}}, nil
}

// Recreate makes a lost stream again, with the cluster ID that it had. The records whose files are left come back.
func Recreate(ctx context.Context, js jetstream.JetStream, replicas int, clusterID string) error {
	if _, err := js.CreateStream(ctx, newStreamConfig(replicas, clusterID)); err != nil {
		return fmt.Errorf("make the stream %s again: %w", events.Stream, err)
	}
	return nil
}

func newStreamConfig(replicas int, clusterID string) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:               events.Stream,
		Description:        "cellactor's event log",
		Subjects:           []string{events.SubjectPrefix + ">"},
		Storage:            jetstream.FileStorage,
		Discard:            jetstream.DiscardNew,
		DenyDelete:         true,
		Replicas:           replicas,
		AllowAtomicPublish: true,
		RePublish:          &jetstream.RePublish{Source: events.SubjectPrefix + ">", Destination: events.LivePrefix + ">"},
		Metadata:           map[string]string{events.ClusterIDKey: clusterID},
	}
}

// ClusterID is made with the log, and marks the machines that belong to it.
func (l *JetStream) ClusterID() string { return l.clusterID }

// Append implements Log.
func (l *JetStream) Append(ctx context.Context, entry Entry) (uint64, error) {
	return l.appender.append(ctx, entry)
}

// Load implements Log.
func (l *JetStream) Load(ctx context.Context, key events.Key, after uint64) ([]events.Record, error) {
	var records []events.Record
	err := l.each(ctx, key.Subject(), after, func(record events.Record) error {
		records = append(records, record)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", key, err)
	}
	return records, nil
}

// Scan implements Log.
func (l *JetStream) Scan(ctx context.Context, key events.Key, after uint64, visit func(events.Record) error) error {
	return l.each(ctx, key.Subject(), after, visit)
}

// CatchUp visits the records after a sequence, to the end. It is slower than Follow, but needs
// no consumer, which a cluster that has just lost a server may be slow to make.
func (l *JetStream) CatchUp(ctx context.Context, after uint64, visit func(events.Record) error) error {
	return l.each(ctx, events.SubjectPrefix+">", after, visit)
}

func (l *JetStream) each(ctx context.Context, filter string, after uint64, visit func(events.Record) error) error {
	for {
		call, cancel := context.WithTimeout(ctx, l.appender.timeout)
		msg, err := l.stream.GetMsg(call, after+1, jetstream.WithGetMsgSubject(filter))
		cancel()
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		key, err := events.ParseSubject(msg.Subject)
		after = msg.Sequence
		if err == nil {
			err = visit(events.Record{Key: key, Seq: msg.Sequence, Data: msg.Data})
		}
		if err != nil {
			return err
		}
	}
}

// Get gives the record at a sequence, and reports false if the stream does not have it.
func (l *JetStream) Get(ctx context.Context, seq uint64) (events.Record, bool, error) {
	ctx, cancel := context.WithTimeout(ctx, l.appender.timeout)
	defer cancel()
	msg, err := l.stream.GetMsg(ctx, seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return events.Record{}, false, nil
	}
	if err != nil {
		return events.Record{}, false, err
	}
	key, err := events.ParseSubject(msg.Subject)
	return events.Record{Key: key, Seq: seq, Data: msg.Data}, true, err
}

// Last implements Log.
func (l *JetStream) Last(ctx context.Context) (uint64, error) {
	state, err := l.state(ctx)
	return state.LastSeq, err
}

// Follow implements Log.
func (l *JetStream) Follow(ctx context.Context, after uint64, visit func(events.Record) error) error {
	consumer, err := l.stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:   after + 1,
		NamePrefix:    rand.Text(), // Whoever can guess a consumer's name can fetch from it.
	})
	if err != nil {
		return fmt.Errorf("follow the log: %w", err)
	}
	defer streams.Dismiss(ctx, l.js, consumer)
	messages, err := consumer.Messages(jetstream.PullMaxBytes(streams.FetchBytes))
	if err != nil {
		return fmt.Errorf("follow the log: %w", err)
	}
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return fmt.Errorf("follow the log: %w", err)
		}
		record, err := recordOf(msg)
		if err != nil {
			return err
		}
		if err := visit(record); err != nil {
			return err
		}
	}
}

// Purge implements Log.
func (l *JetStream) Purge(ctx context.Context, key events.Key, through uint64) error {
	if through == 0 {
		return nil // To the server, "below 1" would mean "all".
	}
	if err := l.stream.Purge(ctx, jetstream.WithPurgeSubject(key.Subject()), jetstream.WithPurgeSequence(through+1)); err != nil {
		return fmt.Errorf("purge %s: %w", key, err)
	}
	return nil
}

// Bytes gives the size of the records.
func (l *JetStream) Bytes(ctx context.Context) (uint64, error) {
	state, err := l.state(ctx)
	return state.Bytes, err
}

// CountThrough counts the records up to a sequence, given that none after it has been removed.
func (l *JetStream) CountThrough(ctx context.Context, seq uint64) (int64, error) {
	state, err := l.state(ctx)
	return int64(state.Msgs) - int64(state.LastSeq) + int64(seq), err
}

func (l *JetStream) state(ctx context.Context) (jetstream.StreamState, error) {
	// Take a new handle, because Info changes the handle that it is called on.
	stream, err := l.js.Stream(ctx, events.Stream)
	if err != nil {
		return jetstream.StreamState{}, fmt.Errorf("look at the log: %w", err)
	}
	return stream.CachedInfo().State, nil
}

// Census counts the records of each entity.
func (l *JetStream) Census(ctx context.Context) (map[events.Key]uint64, error) {
	stream, err := l.js.Stream(ctx, events.Stream)
	if err != nil {
		return nil, fmt.Errorf("count the log: %w", err)
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(events.SubjectPrefix+">"))
	if err != nil {
		return nil, fmt.Errorf("count the log: %w", err)
	}
	counts := make(map[events.Key]uint64, len(info.State.Subjects))
	for subject, count := range info.State.Subjects {
		if key, err := events.ParseSubject(subject); err == nil {
			counts[key] = count
		}
	}
	return counts, nil
}

func recordOf(msg jetstream.Msg) (events.Record, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return events.Record{}, fmt.Errorf("follow the log: %w", err)
	}
	key, err := events.ParseSubject(msg.Subject())
	if err != nil {
		return events.Record{}, fmt.Errorf("commit %d: %w", meta.Sequence.Stream, err)
	}
	return events.Record{Key: key, Seq: meta.Sequence.Stream, Data: msg.Data()}, nil
}
