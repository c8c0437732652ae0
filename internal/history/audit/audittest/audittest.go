// Package audittest makes histories of any length from the commits of one real job.
package audittest

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
)

// job is a pod on a local cell, from its creation to its deletion.
//
//go:embed job.jsonl
var job []byte

// CommitsPerJob counts the commits of the pod, its node and its launch.
const CommitsPerJob = 20

// A Day has so many of the jobs that Days appends.
const Day = 500

// Days is Jobs, with the commits dated so that they end today. Each pod has the label day, which counts
// back from 0, and the label shard, which is its number modulo 250. A shard thus lies thinly over the whole log.
func Days(t testing.TB, log eventlog.Log, count int) {
	t.Helper()
	for first := 0; first < count; first += Day {
		back := (count - 1 - first) / Day
		var lives errgroup.Group
		for n := first; n < min(first+Day, count); n++ {
			lives.Go(func() error {
				return live(t.Context(), log, fmt.Sprint("job-", n), map[events.Key]events.Commit{}, func(commit *events.Commit) {
					commit.Time = commit.Time.Add(-time.Duration(back) * 24 * time.Hour)
					if created, is := commit.Events[0].(events.PodCreated); is {
						created.Pod.Labels = map[string]string{"day": strconv.Itoa(back), "shard": strconv.Itoa(n % 250)}
					}
				})
			})
		}
		testbed.Must(t, lives.Wait())
	}
}

// Jobs appends the lives of the pods job-0, job-1 and so on, atOnce of them at a time.
func Jobs(t testing.TB, log eventlog.Log, count, atOnce int) {
	t.Helper()
	var lives errgroup.Group
	lives.SetLimit(atOnce)
	for n := range count {
		lives.Go(func() error { return Live(t.Context(), log, fmt.Sprint("job-", n), map[events.Key]events.Commit{}) })
	}
	testbed.Must(t, lives.Wait())
}

// Live appends one life of a pod. It goes on from each entity's last commit, and keeps those up to date.
func Live(ctx context.Context, log eventlog.Log, name string, last map[events.Key]events.Commit) error {
	return live(ctx, log, name, last, func(*events.Commit) {})
}

func live(ctx context.Context, log eventlog.Log, name string, last map[events.Key]events.Commit, edit func(*events.Commit)) error {
	launch := uuid.NewString()
	rename := strings.NewReplacer("archived", name, "15d66be0-5e26-4214-9307-a2ae2de52e77", launch,
		"2de52e77", launch[24:], "b2e9c2aa-9c41-4774-a4ee-df947770e3a2", uuid.NewString())
	for line := range bytes.Lines(job) {
		commit, err := events.Decode(0, []byte(rename.Replace(string(line))))
		if err != nil {
			return err
		}
		key := commit.Key()
		commit.ID, commit.Time = uuid.NewString(), time.Now().UTC()
		commit.Prev, commit.Version = last[key].Seq, last[key].Version+1
		edit(&commit)
		data, err := commit.Encode()
		if err == nil {
			commit.Seq, err = log.Append(ctx, eventlog.Entry{Key: key, Prev: commit.Prev, Data: data})
		}
		last[key] = commit
		if err != nil {
			return err
		}
	}
	return nil
}

// A History is an archive.Source in memory, which a test can tamper with.
type History []events.Record

// Of gives what a log holds.
func Of(t testing.TB, log eventlog.Log) (h History) {
	t.Helper()
	_, err := eventlog.Replay(t.Context(), log, func(record events.Record) error {
		h = append(h, record)
		return nil
	})
	testbed.Must(t, err)
	return h
}

// Records implements archive.Source.
func (h History) Records(_ context.Context, options client.LogOptions) iter.Seq2[events.Record, error] {
	return func(yield func(events.Record, error) bool) {
		for _, record := range h {
			if record.Seq > options.After && options.Entity.Covers(record.Key) && !yield(record, nil) {
				return
			}
		}
	}
}

// Export gives what audit log -o jsonl would.
func (h History) Export() (lines []byte) {
	for _, record := range h {
		lines = codec.AppendLine(lines, record)
	}
	return lines
}
