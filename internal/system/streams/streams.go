// Package streams holds what the streams that must lose nothing have in common.
package streams

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// FetchBytes bounds what a reader of the log asks for ahead. A bound by count alone lets large commits overrun the
// connection, which the server then cuts. It is twice the largest message, since a message that does not fit is never sent.
const FetchBytes = 4 << 20

// CallLimit is how long a request to a stream is waited for. A cluster loses requests
// with a server, and what waits behind one must not wait long.
func CallLimit(replicas int) time.Duration {
	if replicas > 1 {
		return 2 * time.Second
	}
	return 10 * time.Second
}

// Dismiss deletes a consumer now. One that has stopped short of the end would stay for
// minutes, and have the server count what it has yet to read after each purge.
func Dismiss(ctx context.Context, js jetstream.JetStream, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if info := consumer.CachedInfo(); info != nil && js.Conn().IsConnected() {
		_ = js.DeleteConsumer(ctx, info.Stream, info.Name) // One that is left expires.
	}
}

// CheckLasting names the settings by which a stream could lose or change what it holds, where
// one with the settings that are wanted would not.
func CheckLasting(got, want jetstream.StreamConfig) error {
	var faults []string
	for setting, faulty := range map[string]bool{
		"storage":              got.Storage != jetstream.FileStorage,
		"persist_mode":         got.PersistMode != jetstream.DefaultPersistMode,
		"num_replicas":         got.Replicas < want.Replicas,
		"retention":            got.Retention != jetstream.LimitsPolicy,
		"max_age":              got.MaxAge > 0,
		"max_msgs":             got.MaxMsgs > 0,
		"max_bytes":            got.MaxBytes > 0,
		"max_msgs_per_subject": got.MaxMsgsPerSubject > 0,
		"max_msg_size":         got.MaxMsgSize > 0,
		"allow_msg_ttl":        got.AllowMsgTTL,
		"allow_rollup_hdrs":    got.AllowRollup,
		"no_ack":               got.NoAck,
		"subjects":             !slices.Equal(got.Subjects, want.Subjects),
		"subject_transform":    got.SubjectTransform != nil,
		"sources":              len(got.Sources) > 0,
		"allow_direct":         got.AllowDirect, // A replica that is behind would answer.
	} {
		if faulty {
			faults = append(faults, setting)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	slices.Sort(faults)
	return fmt.Errorf("its settings could lose history: %s; "+
		"it needs %d replicas on disk, with no limits, so change it back with nats stream edit", strings.Join(faults, ", "), want.Replicas)
}

// IsRetryable reports whether a request to a stream is worth another try.
func IsRetryable(err error) bool {
	if refusal, is := errors.AsType[*jetstream.APIError](err); is {
		// A cluster that has yet to hear from all of its servers has no peers for three replicas.
		const noPeers jetstream.ErrorCode = 10005
		// A stream that another controller is creating is neither there nor free.
		return refusal.Code == http.StatusServiceUnavailable || refusal.ErrorCode == noPeers ||
			refusal.ErrorCode == jetstream.JSErrCodeStreamNotFound
	}
	_, onTheWay := errors.AsType[*net.OpError](err)
	return onTheWay || slices.ContainsFunc([]error{
		context.DeadlineExceeded, io.EOF, nats.ErrNoServers, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrReconnectBufExceeded,
		nats.ErrConnectionClosed, nats.ErrConnectionReconnecting, nats.ErrDisconnected,
		jetstream.ErrJetStreamNotEnabled, jetstream.ErrNoStreamResponse,
		jetstream.ErrOrderedConsumerReset, jetstream.ErrMsgIteratorClosed, jetstream.ErrNoHeartbeat,
	}, func(passing error) bool { return errors.Is(err, passing) })
}
