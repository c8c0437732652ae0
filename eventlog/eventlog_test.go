package eventlog_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func open(t testing.TB, js jetstream.JetStream) *eventlog.JetStream {
	t.Helper()
	log, err := eventlog.Open(t.Context(), js, 1)
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func mustAppend(t *testing.T, log eventlog.Log, key events.Key, prev uint64, data string) events.Record {
	t.Helper()
	seq, err := log.Append(t.Context(), eventlog.Entry{Key: key, Prev: prev, Data: []byte(data)})
	if err != nil {
		t.Fatalf("append to %s after %d: %v", key, prev, err)
	}
	return events.Record{Key: key, Seq: seq, Data: []byte(data)}
}

func replayed(t *testing.T, log eventlog.Log) []events.Record {
	t.Helper()
	var records []events.Record
	if _, err := eventlog.Replay(t.Context(), log, func(r events.Record) error {
		records = append(records, r)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return records
}

func loaded(t *testing.T, log eventlog.Log, key events.Key, after uint64) []events.Record {
	t.Helper()
	records, err := log.Load(t.Context(), key, after)
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func same(t *testing.T, got []events.Record, want ...events.Record) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" && len(got)+len(want) > 0 {
		t.Errorf("records (-want +got):\n%s", diff)
	}
}

var (
	web  = events.PodKey("default", "web.example")
	cell = events.NodeKey("cell-1")
)

var contract = map[string]func(*testing.T, eventlog.Log){
	"an empty log has nothing": func(t *testing.T, log eventlog.Log) {
		same(t, replayed(t, log))
		same(t, loaded(t, log, web, 0))
	},
	"records come back in order, by entity and as a whole": func(t *testing.T, log eventlog.Log) {
		a := mustAppend(t, log, web, 0, "a")
		b := mustAppend(t, log, cell, 0, "b")
		c := mustAppend(t, log, web, a.Seq, "c")
		same(t, replayed(t, log), a, b, c)
		same(t, loaded(t, log, web, 0), a, c)
		same(t, loaded(t, log, web, a.Seq), c)
		same(t, loaded(t, log, web, c.Seq))
	},
	"a purge takes one entity's start, and only its last record holds the guard": func(t *testing.T, log eventlog.Log) {
		a := mustAppend(t, log, web, 0, "a")
		b := mustAppend(t, log, cell, 0, "b")
		c := mustAppend(t, log, web, a.Seq, "c")
		d := mustAppend(t, log, cell, b.Seq, "d")
		for through, left := range [][]events.Record{{a, b, c, d}, {b, c, d}, {b, c, d}, {b, d}} {
			if _, err := log.Append(t.Context(), eventlog.Entry{Key: web}); !errors.Is(err, eventlog.ErrConflict) {
				t.Errorf("before the purge through %d: got %v, want a conflict", through, err)
			}
			if err := log.Purge(t.Context(), web, uint64(through)); err != nil {
				t.Fatal(err)
			}
			same(t, replayed(t, log), left...)
		}
		if _, err := log.Append(t.Context(), eventlog.Entry{Key: web, Prev: c.Seq}); !errors.Is(err, eventlog.ErrConflict) {
			t.Errorf("after a record that is gone: got %v, want a conflict", err)
		}
		same(t, loaded(t, log, web, 0))
		if e := mustAppend(t, log, web, 0, "e"); e.Seq != d.Seq+1 {
			t.Errorf("the next sequence is %d", e.Seq)
		}
	},
	"a wrong guard is a conflict, and stores nothing": func(t *testing.T, log eventlog.Log) {
		a := mustAppend(t, log, web, 0, "a")
		b := mustAppend(t, log, web, a.Seq, "b")
		for _, entry := range []eventlog.Entry{{Key: web}, {Key: web, Prev: a.Seq}, {Key: web, Prev: b.Seq + 1}, {Key: cell, Prev: b.Seq}} {
			if _, err := log.Append(t.Context(), entry); !errors.Is(err, eventlog.ErrConflict) {
				t.Errorf("append to %s after %d: got %v, want a conflict", entry.Key, entry.Prev, err)
			}
		}
		same(t, replayed(t, log), a, b)
	},
	"a resent append is a conflict, and a load finds the first": func(t *testing.T, log eventlog.Log) {
		a := mustAppend(t, log, web, 0, "a")
		if _, err := log.Append(t.Context(), eventlog.Entry{Key: web, Data: a.Data}); !errors.Is(err, eventlog.ErrConflict) {
			t.Errorf("got %v, want a conflict", err)
		}
		same(t, loaded(t, log, web, 0), a)
	},
	"an append without an answer is unknown, not a conflict": func(t *testing.T, log eventlog.Log) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := log.Append(ctx, eventlog.Entry{Key: web}); err == nil || errors.Is(err, eventlog.ErrConflict) {
			t.Errorf("got %v", err)
		}
	},
	"of many writers on one subject, one wins": func(t *testing.T, log eventlog.Log) {
		wins := appendAll(t, log, 64, func(int) eventlog.Entry { return eventlog.Entry{Key: web} })
		if len(wins) != 1 {
			t.Fatalf("%d writers won", len(wins))
		}
		same(t, replayed(t, log), wins...)
	},
	"one entity's conflict fails no other's append": func(t *testing.T, log eventlog.Log) {
		wins := appendAll(t, log, 600, func(i int) eventlog.Entry {
			entry := eventlog.Entry{Key: events.NodeKey(fmt.Sprint("n", i))}
			if i%200 == 199 {
				entry.Prev = 1 << 40
			}
			return entry
		})
		if len(wins) != 597 {
			t.Errorf("%d appends were committed, want 597", len(wins))
		}
		for _, win := range wins {
			same(t, loaded(t, log, win.Key, 0), win)
		}
	},
	"a follower sees the past, then what comes, and stops when told": func(t *testing.T, log eventlog.Log) {
		a := mustAppend(t, log, web, 0, "a")
		b := mustAppend(t, log, cell, 0, "b")
		ctx, cancel := context.WithCancel(t.Context())
		seen, ended := make(chan events.Record), make(chan error)
		go func() { ended <- log.Follow(ctx, a.Seq, func(r events.Record) error { seen <- r; return nil }) }()
		same(t, []events.Record{<-seen}, b)
		c := mustAppend(t, log, web, a.Seq, "c")
		same(t, []events.Record{<-seen}, c)
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("Follow ended with %v", err)
		}
	},
}

// appendAll appends n entries at once, and gives those that were committed.
func appendAll(t *testing.T, log eventlog.Log, n int, entryOf func(int) eventlog.Entry) []events.Record {
	var wins []events.Record
	var mu sync.Mutex
	var writers sync.WaitGroup
	for i := range n {
		writers.Go(func() {
			entry := entryOf(i)
			entry.Data = fmt.Append(nil, i)
			seq, err := log.Append(t.Context(), entry)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				wins = append(wins, events.Record{Key: entry.Key, Seq: seq, Data: entry.Data})
			} else if !errors.Is(err, eventlog.ErrConflict) {
				t.Errorf("append %d: %v", i, err)
			}
		})
	}
	writers.Wait()
	return wins
}

func TestContract(t *testing.T) {
	for name, test := range contract {
		t.Run("memory/"+name, func(t *testing.T) { test(t, &eventlog.Memory{}) })
		t.Run("jetstream/"+name, func(t *testing.T) { test(t, open(t, natstest.Start(t, t.TempDir()).JS)) })
	}
}

func TestConcurrentAppendsShareABatch(t *testing.T) {
	server := natstest.Start(t, t.TempDir())
	log := open(t, server.JS)
	batched, err := server.Conn.SubscribeSync(events.SubjectPrefix + ">")
	if err != nil {
		t.Fatal(err)
	}
	wins := appendAll(t, log, 400, func(i int) eventlog.Entry { return eventlog.Entry{Key: events.NodeKey(fmt.Sprint("n", i))} })
	inBatches := 0
	for range wins {
		msg, err := batched.NextMsgWithContext(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if msg.Header.Get("Nats-Batch-Id") != "" {
			inBatches++
		}
	}
	// A refused batch would have been sent again, one by one.
	if extra, _, _ := batched.Pending(); len(wins) != 400 || inBatches == 0 || extra != 0 {
		t.Errorf("%d were committed, %d in batches, and %d sent twice", len(wins), inBatches, extra)
	}
}

func TestTheLogAndItsClusterIDOutliveTheServer(t *testing.T) {
	dir := t.TempDir()
	server := natstest.Start(t, dir)
	before := open(t, server.JS)
	a := mustAppend(t, before, web, 0, "a")
	server.Stop()

	after := open(t, natstest.Start(t, dir).JS)
	same(t, replayed(t, after), a)
	other := open(t, natstest.Start(t, t.TempDir()).JS)
	if after.ClusterID() != before.ClusterID() || other.ClusterID() == before.ClusterID() {
		t.Errorf("the cluster ID was %s and is %s; another log has %s", before.ClusterID(), after.ClusterID(), other.ClusterID())
	}
}

func TestAReadingLeavesNoConsumerBehind(t *testing.T) {
	server := natstest.Start(t, t.TempDir())
	log := open(t, server.JS)
	a := mustAppend(t, log, web, 0, "a")
	same(t, replayed(t, log), a)
	ctx, cancel := context.WithCancel(t.Context())
	if err := log.Follow(ctx, 0, func(events.Record) error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	stream, err := server.JS.Stream(t.Context(), events.Stream)
	if err != nil {
		t.Fatal(err)
	}
	if left := stream.CachedInfo().State.Consumers; left != 0 {
		t.Errorf("%d consumers are left", left)
	}
}

func TestCommitsAreRepublished(t *testing.T) {
	server := natstest.Start(t, t.TempDir())
	copies, err := server.Conn.SubscribeSync("cell.events.pod.default.web_example")
	if err != nil {
		t.Fatal(err)
	}
	mustAppend(t, open(t, server.JS), web, 0, "a")
	if msg, err := copies.NextMsgWithContext(t.Context()); err != nil || string(msg.Data) != "a" || msg.Header.Get(nats.JSSequence) != "1" {
		t.Errorf("got %+v, %v", msg, err)
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, writers := range []int{1, 16, 256} {
		b.Run(fmt.Sprint(writers, " writers"), func(b *testing.B) {
			log := open(b, natstest.Start(b, b.TempDir()).JS)
			var all sync.WaitGroup
			b.ResetTimer()
			for w := range writers {
				all.Go(func() {
					entry := eventlog.Entry{Key: events.NodeKey(fmt.Sprint("n", w)), Data: make([]byte, 400)}
					for i := w; i < b.N; i += writers {
						var err error
						if entry.Prev, err = log.Append(b.Context(), entry); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			all.Wait()
		})
	}
}

func TestAReplayFetchesABoundedNumberOfBytes(t *testing.T) {
	server := natstest.Start(t, t.TempDir())
	log := open(t, server.JS)
	const commits = 8
	for seq := range uint64(commits) {
		mustAppend(t, log, web, seq, strings.Repeat("x", natsserver.MaxPayload-512))
	}
	fetches, err := server.Conn.SubscribeSync("$JS.API.CONSUMER.MSG.NEXT.>")
	testbed.Must(t, err)
	if got := len(replayed(t, log)); got != commits {
		t.Errorf("the replay has %d commits of %d", got, commits)
	}
	first, err := fetches.NextMsg(testbed.Timeout)
	testbed.Must(t, err)
	var fetch struct {
		MaxBytes int `json:"max_bytes"`
	}
	testbed.Must(t, json.Unmarshal(first.Data, &fetch))
	if fetch.MaxBytes == 0 || fetch.MaxBytes > 4*natsserver.MaxPayload {
		t.Errorf("the replay asked for %s", first.Data)
	}
}
