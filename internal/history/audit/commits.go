// Package audit answers questions from a history alone: how things stood at a moment,
// what became of a pod, what it all cost, and whether the history holds together.
package audit

import (
	"context"
	"iter"
	"runtime"
	"sync"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
)

// A Commit is a decoded commit, with the record that it was read from.
type Commit struct {
	events.Commit
	Record events.Record
	// Unreadable is set if the Record could not be decoded.
	Unreadable error
	// Purged says that the commit is known to be only in an archive.
	Purged bool
}

// Flaw gives an error if the commit is damaged or unreadable, so that no answer may rest on it.
func (c *Commit) Flaw() error {
	if !events.Intact(c.Record.Data) {
		return &Fault{c.Record.Seq, c.Record.Key, changed}
	}
	return c.Unreadable
}

// A batch ends at whichever limit comes first.
const (
	batchCommits = 256
	batchBytes   = 1 << 20
)

type batch struct {
	commits []Commit
	bytes   int
	// err ended the source after these commits.
	err     error
	decoded sync.WaitGroup
}

// Commits yields a source's commits in order. Unless it follows, it decodes ahead on every core.
func Commits(ctx context.Context, source archive.Source, options client.LogOptions) iter.Seq2[*Commit, error] {
	return func(yield func(*Commit, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		batches := make(chan *batch, 2*runtime.GOMAXPROCS(0))
		go readAhead(ctx, source, options, batches)
		defer func() {
			cancel()
			for range batches { //nolint:revive // The reader must be done with the source before the caller is.
			}
		}()
		for b := range batches {
			b.decoded.Wait()
			for i := range b.commits {
				if !yield(&b.commits[i], nil) {
					return
				}
			}
			if b.err != nil {
				yield(nil, b.err)
				return
			}
		}
	}
}

func readAhead(ctx context.Context, source archive.Source, options client.LogOptions, batches chan<- *batch) {
	defer close(batches)
	next := &batch{}
	send := func() {
		commits := next.commits
		next.decoded.Go(func() {
			for i := range commits {
				c := &commits[i]
				c.Commit, c.Unreadable = events.Decode(c.Record.Seq, c.Record.Data)
			}
		})
		batches <- next
		next = &batch{commits: make([]Commit, 0, len(commits))}
	}
	for record, err := range source.Records(ctx, options) {
		next.err = err
		if err != nil {
			break
		}
		next.commits = append(next.commits, Commit{Record: record})
		next.bytes += len(record.Data)
		if options.Follow || len(next.commits) == batchCommits || next.bytes >= batchBytes {
			send()
		}
	}
	send()
}
