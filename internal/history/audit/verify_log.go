package audit

import (
	"bytes"
	"context"
	"iter"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
)

// A Log is a controller's stream with its archives.
type Log struct {
	// History is archive.Joined, or something that reads it.
	History, Stream archive.Source
	Archives        []archive.Entry
	// Last is where the stream said that it ends, before any of it was read.
	Last uint64
}

// Verify also compares the stream with the archives, since the controller runs on the stream's copy of
// each commit. The copies must be equal, and only a tombstone excuses a commit that the stream lacks.
func (l Log) Verify(ctx context.Context, earlier []checkpoint.Checkpoint) (end checkpoint.Checkpoint, err error) {
	var archived checkpoint.Checkpoint
	for _, entry := range l.Archives {
		if archived, err = checkpoint.EndOf(entry.ArchiveWritten); err != nil {
			return end, err
		}
		earlier = append([]checkpoint.Checkpoint{archived}, earlier...)
	}
	if end, err = verify(l.compared(ctx, archived.Seq), earlier); err == nil && end.Seq < l.Last {
		err = &Fault{Seq: end.Seq + 1, Problem: "is missing from the stream's end"}
	}
	return end, err
}

func (l Log) compared(ctx context.Context, archived uint64) iter.Seq2[*Commit, error] {
	return func(yield func(*Commit, error) bool) {
		next, stop := iter.Pull2(l.Stream.Records(ctx, client.LogOptions{}))
		defer stop()
		var held events.Record
		more := true
		for commit, err := range Commits(ctx, l.History, client.LogOptions{}) {
			if err == nil && commit.Record.Seq <= archived {
				for more && err == nil && held.Seq < commit.Record.Seq {
					held, err, more = next()
				}
				commit.Purged = held.Seq != commit.Record.Seq
				if err == nil && !commit.Purged && (held.Key != commit.Record.Key || !bytes.Equal(held.Data, commit.Record.Data)) {
					err = &Fault{held.Seq, held.Key, "has been changed: the stream and the archive have it differently"}
				}
			}
			if !yield(commit, err) {
				return
			}
		}
	}
}
