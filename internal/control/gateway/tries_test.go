package gateway

import (
	"encoding/json"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestTriesComeInPagesAndCanBeResumed(t *testing.T) {
	const ended, underWay = maxCommitsPerPage + 100, 6000
	store, key := readmodel.NewStore(), events.JobKey("default", "sweep")
	u := &Users{Store: &store, Events: &eventlog.Memory{}}
	var seq uint64
	commit := func(facts ...events.Event) {
		data, err := events.Commit{
			Format: events.Format, Kind: key.Kind, Namespace: key.Namespace, Name: key.Name, UID: "uid",
			Version: seq + 1, Prev: seq, Time: time.Now(), Events: facts,
		}.Encode()
		testbed.Must(t, err)
		seq, err = u.Events.Append(t.Context(), eventlog.Entry{Key: key, Prev: seq, Data: data})
		testbed.Must(t, err)
		testbed.Must(t, store.Jobs.Replay(t.Context(), u.Events, events.Record{Key: key, Seq: seq, Data: data}))
	}
	end := func(index int32, outcome events.Outcome) events.Event {
		return events.TryEnded{Try: events.Try{Index: index, Number: 1}, Count: events.Count{Outcome: outcome}}
	}
	read := func(query commands.Tries) (tries []commands.JobTry, pages int, resume string) {
		for query.Name = key.Name; pages == 0 || query.Continue != ""; pages++ {
			text, err := u.listTries(command{ctx: t.Context()}, query)
			testbed.Must(t, err)
			var page commands.TriesPage
			testbed.Must(t, json.Unmarshal(text, &page))
			tries, query.Continue, resume = append(tries, page.Items...), page.Continue, page.Resume
		}
		return tries, pages, resume
	}

	commit(events.JobApplied{Job: &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: "uid"}}})
	commit(events.TriesPlanned{Tries: []events.Try{{Index: 0, Number: 1}}}, end(0, events.OutcomeFailed), events.JobRetried{})
	var rest events.TriesPlanned
	for index := range int32(ended + underWay) {
		if try := (events.Try{Index: index, Number: 1}); index < ended {
			commit(events.TriesPlanned{Tries: []events.Try{try}}, end(index, events.OutcomeSucceeded))
		} else {
			rest.Tries = append(rest.Tries, try)
		}
	}
	commit(rest)

	all, pages, resume := read(commands.Tries{})
	if len(all) != 1+ended+underWay || pages < 3 {
		t.Fatalf("%d tries in %d pages", len(all), pages)
	}
	for i, try := range all[1:] {
		if int(try.Index) != i || try.Retries != 1 || try.EndedAt.IsZero() != (i >= ended) {
			t.Fatalf("try %d is %+v", i, try)
		}
	}
	if failures, _, _ := read(commands.Tries{Failures: true}); len(failures) != 1 || failures[0].Retries != 0 {
		t.Errorf("the failures are %+v", failures)
	}
	if first, _, _ := read(commands.Tries{Index: new(int32(0))}); len(first) != 2 {
		t.Errorf("index 0 has %+v", first)
	}
	commit(end(ended, events.OutcomeSucceeded), events.TriesPlanned{Tries: []events.Try{{Index: ended + underWay, Number: 1}}})
	if news, _, _ := read(commands.Tries{Continue: resume}); len(news) != 2 || news[0].Index != ended || news[1].Index != ended+underWay {
		t.Errorf("the news are %+v", news)
	}
}
