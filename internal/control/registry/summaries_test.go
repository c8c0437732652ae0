package registry

import (
	"log/slog"
	"testing"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/readmodel"
)

func TestAPodThatIsFoundArchivedWantsNoCellAnyMore(t *testing.T) {
	f := New(Config{}, readmodel.NewStore(), slog.New(slog.DiscardHandler))
	archived := kind.Change{Key: events.PodKey("default", "job")}
	f.remember(archived.Key, protocol.PodSummary{Key: archived.Key, Wants: 1})

	if _, summary := f.publish(archived); summary == nil || summary.Live() {
		t.Errorf("the watchers are told %+v", summary)
	}
	if live := f.Summaries(); len(live) > 0 {
		t.Errorf("%+v is still live", live)
	}
	if _, summary := f.publish(archived); summary != nil {
		t.Errorf("the watchers are told %+v a second time", summary)
	}
}
