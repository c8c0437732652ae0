package client

import (
	"context"
	"iter"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// LogOptions say what to read of the log.
type LogOptions struct {
	// Entity, if set, keeps to the commits of one kind, namespace and name.
	Entity events.Key
	// Follow waits for new commits until the context ends.
	Follow bool
}

// Log yields the commits of the event log in order, from its start.
func (c *Client) Log(ctx context.Context, options LogOptions) iter.Seq2[events.Commit, error] {
	return func(yield func(events.Commit, error) bool) {
		emit := emitter(yield)
		log := cursor{client: c, stream: events.Stream, subject: events.SubjectPrefix + ">"}
		log.handle = func(seq uint64, message jetstream.Msg) error {
			commit, err := events.Decode(seq, message.Data())
			if err != nil {
				return err
			}
			return emit(commit)
		}
		if key := options.Entity; key != (events.Key{}) {
			if !isValid(key) {
				finish(yield, commands.Refuse(commands.Invalid, "%q is not a valid name", key))
				return
			}
			log.subject = key.Subject()
		}
		if options.Follow {
			finish(yield, log.follow(ctx))
		} else {
			finish(yield, log.drain(ctx))
		}
	}
}

// isValid keeps a name from acting as a wildcard in a subject.
func isValid(key events.Key) bool {
	return len(validation.IsDNS1123Label(string(key.Kind))) == 0 &&
		(key.Namespace == "" || len(validation.IsDNS1123Label(key.Namespace)) == 0) &&
		len(validation.IsDNS1123Subdomain(strings.ToLower(key.Name))) == 0
}
