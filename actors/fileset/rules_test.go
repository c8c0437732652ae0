package fileset

import (
	"testing"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

func after(t *testing.T, s State, at int64, command reactor.Message) State {
	t.Helper()
	decision, err := Rules{}.Decide(s, command, time.Unix(at, 0))
	if err != nil {
		t.Fatal(err)
	}
	for _, event := range decision.Events {
		s = Rules{}.Evolve(s, event, events.Commit{UID: decision.UID, Time: time.Unix(at, 0)})
	}
	return s
}

func TestAnOldOfferChangesNothingEvenAfterADeleteOrAnArchive(t *testing.T) {
	offer := func(order uint64) protocol.PublishCache {
		return protocol.PublishCache{Tree: events.Tree{Digest: "d"}, Order: order}
	}
	published := after(t, State{}, 1, offer(5))
	deleted := after(t, published, 2, Delete{})
	tombstone, closed := Rules{}.Tombstone(deleted)
	if _, closedEarly := (Rules{}).Tombstone(published); closedEarly || !closed {
		t.Error("only the deleted cache is closed")
	}
	for _, s := range []State{published, deleted, Rules{}.Evolve(State{}, tombstone, events.Commit{})} {
		if after(t, s, 3, offer(4)) != s || after(t, s, 3, offer(5)) != s {
			t.Errorf("%+v took an old offer", s)
		}
		if next := after(t, s, 3, offer(6)); next.Order != 6 || next.Generation != s.Generation+1 {
			t.Errorf("%+v became %+v", s, next)
		}
	}
}

func TestAnUploadThatIsSentAgainIsNotDropped(t *testing.T) {
	store := Store{UID: "u", UploadStored: events.UploadStored{Tree: events.Tree{Digest: "d"}}}
	first := after(t, State{}, 1, store)
	again := after(t, first, 2, store)
	drop := Drop{Reason: events.RemovedByAge, UsedAt: first.UsedAt}
	if _, err := (Rules{}).Decide(again, drop, time.Time{}); commands.CodeOf(err) != commands.Conflict || again.Generation != 1 {
		t.Errorf("%+v gives %v", again, err)
	}
	if dropped := after(t, first, 3, drop); dropped.Exists() || dropped.Removed != events.RemovedByAge {
		t.Errorf("got %+v", dropped)
	}
}
