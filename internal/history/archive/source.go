// Package archive reads the log outside the stream: from exports and archives, and
// as one history that joins the archives to the stream.
package archive

import (
	"context"
	"errors"
	"iter"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
)

// A Source is a history: a *client.Client, a Joined or a *Files.
type Source interface {
	// Records may give commits from before options.Since too.
	Records(ctx context.Context, options client.LogOptions) iter.Seq2[events.Record, error]
}

var errStop = errors.New("the reader has had enough")

// Sequence makes an iterator of a function that visits records.
func Sequence(ctx context.Context, read func(visit func(events.Record) error) error) iter.Seq2[events.Record, error] {
	return func(yield func(events.Record, error) bool) {
		err := read(func(record events.Record) error {
			if !yield(record, nil) {
				return errStop
			}
			return ctx.Err()
		})
		if err != nil && !errors.Is(err, errStop) {
			yield(events.Record{}, err)
		}
	}
}
