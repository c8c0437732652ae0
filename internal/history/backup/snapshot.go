package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's protocols for a snapshot, which nats.go does not have.

const (
	chunkTimeout = time.Minute
	newsWithin   = 5 * time.Second
	// finishTimeout covers the server's reading in of a large stream.
	finishTimeout = time.Hour
)

type apiAnswer struct {
	Error          *jetstream.APIError `json:"error,omitempty"`
	DeliverSubject string              `json:"deliver_subject,omitempty"`
	Config         json.RawMessage     `json:"config,omitempty"`
	State          json.RawMessage     `json:"state,omitempty"`
}

func call(ctx context.Context, conn *nats.Conn, subject string, body []byte, timeout time.Duration) (answer apiAnswer, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := conn.RequestWithContext(ctx, subject, body)
	// In a cluster, a new subscription takes a moment to reach the other servers.
	for until := time.Now().Add(newsWithin); errors.Is(err, nats.ErrNoResponders) && time.Now().Before(until); {
		time.Sleep(newsWithin / 100)
		reply, err = conn.RequestWithContext(ctx, subject, body)
	}
	if err == nil && len(reply.Data) > 0 {
		err = json.Unmarshal(reply.Data, &answer)
	}
	if answer.Error != nil {
		err = answer.Error
	}
	return answer, err
}

// awaitLeader waits out an election, during which a cluster drops requests unanswered.
func awaitLeader(ctx context.Context, conn *nats.Conn, stream string) error {
	for until := time.Now().Add(chunkTimeout); ; time.Sleep(newsWithin / 100) {
		answer, err := call(ctx, conn, "$JS.API.STREAM.INFO."+stream, nil, time.Second)
		retryable := errors.Is(err, context.DeadlineExceeded) || answer.Error != nil && answer.Error.Code == http.StatusServiceUnavailable
		if !retryable || ctx.Err() != nil || time.Now().After(until) {
			return err
		}
	}
}

// snapshot puts out a stream's description, and then its chunks.
func snapshot(ctx context.Context, conn *nats.Conn, stream string, put func([]byte) error) error {
	if err := awaitLeader(ctx, conn, stream); err != nil {
		return err
	}
	chunks, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return err
	}
	defer chunks.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	answer, err := call(ctx, conn, "$JS.API.STREAM.SNAPSHOT."+stream,
		fmt.Appendf(nil, `{"deliver_subject":%q,"no_consumers":true}`, chunks.Subject), chunkTimeout)
	if err != nil {
		return err
	}
	data, err := json.Marshal(apiAnswer{Config: answer.Config, State: answer.State})
	for ; err != nil || len(data) > 0; data, err = nextChunk(ctx, chunks) {
		if err == nil {
			err = put(data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextChunk gives an empty chunk at the end.
func nextChunk(ctx context.Context, chunks *nats.Subscription) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, chunkTimeout)
	defer cancel()
	chunk, err := chunks.NextMsgWithContext(ctx)
	switch {
	case err != nil:
		return nil, err
	case chunk.Header.Get("Status") >= "400":
		return nil, fmt.Errorf("the server gave up: %s", chunk.Header.Get("Description"))
	case chunk.Reply != "":
		return chunk.Data, chunk.Respond(nil)
	}
	return chunk.Data, nil
}

// restore makes a stream from the parts that snapshot put out. next gives them in order, and then an empty part.
func restore(ctx context.Context, conn *nats.Conn, stream string, replicas int, next func() ([]byte, error)) error {
	description, err := next()
	if err == nil {
		description, err = withReplicas(description, replicas)
	}
	if err != nil {
		return err
	}
	answer, err := call(ctx, conn, "$JS.API.STREAM.RESTORE."+stream, description, chunkTimeout)
	for more := true; more && err == nil; {
		var chunk []byte
		if chunk, err = next(); err != nil {
			return err
		}
		more = len(chunk) > 0
		_, err = call(ctx, conn, answer.DeliverSubject, chunk, finishTimeout)
	}
	if err != nil {
		return fmt.Errorf("restore the stream %s: %w", stream, err)
	}
	return nil
}

// withReplicas leaves the rest of a description as it is, whatever this build knows of it.
func withReplicas(description []byte, replicas int) ([]byte, error) {
	var stream apiAnswer
	var config map[string]json.RawMessage
	if json.Unmarshal(description, &stream) != nil || json.Unmarshal(stream.Config, &config) != nil || config == nil {
		return nil, errors.New("the description of a stream cannot be read")
	}
	config["num_replicas"] = strconv.AppendInt(nil, int64(replicas), 10)
	stream.Config, _ = json.Marshal(config) // It has just been read.
	return json.Marshal(stream)
}
