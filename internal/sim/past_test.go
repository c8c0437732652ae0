package sim

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/audit"
	"github.com/cellactor/cellactor/internal/audit/audittest"
	"github.com/cellactor/cellactor/internal/view"
)

// The oracle's fold at a sequence is the controller's: a run fails if the two ever differ.
func TestTimeTravelGivesWhatTheControllerHeldAtEverySequence(t *testing.T) {
	// Each of these is taken from the first short run that has it.
	wanted := []string{"Archived", "Resumed", "DaemonSetDeleted", "HostRemoved", "AttemptEnded CellLost", string(stubPurged)}
	for seed := uint64(1); len(wanted) > 0; seed++ {
		if seed > 400 {
			t.Fatalf("no short run has %q", wanted)
		}
		run, before := Run(seed), len(wanted)
		if run.log.length() > 200 {
			continue
		}
		if wanted = slices.DeleteFunc(wanted, func(name string) bool { return run.Reached[name] > 0 }); len(wanted) < before {
			compareEverySequence(t, run)
		}
	}
}

func compareEverySequence(t *testing.T, run Result) {
	held := map[events.Key]any{}
	for _, record := range run.log.records {
		delete(held, record.Key)
		pod, node, set, values := run.log.pods.bySeq[record.Seq], run.log.nodes.bySeq[record.Seq], run.log.sets.bySeq[record.Seq], run.log.values.bySeq[record.Seq]
		switch {
		case pod.State.Exists():
			held[record.Key] = view.Pod(pod)
		case node.State.Exists() && !node.Archived():
			held[record.Key] = view.Node(node)
		case set.State.Exists():
			held[record.Key] = view.DaemonSet(set)
		case values.State.Current != nil:
			held[record.Key] = view.Keys(values)
		}
		var want, got []any
		for _, key := range slices.SortedFunc(maps.Keys(held), events.Key.Compare) {
			want = append(want, held[key])
		}
		world, err := audit.Replay(t.Context(), audittest.History(run.log.records[:min(len(run.log.records), int(record.Seq)+3)]), events.Key{}, audit.Moment{Seq: record.Seq})
		if err != nil {
			t.Fatal(err)
		}
		for _, kind := range []events.Kind{events.KindDaemonSet, events.KindNode, events.KindPod, events.KindSecret} {
			for _, object := range world.Objects(kind, true) {
				got = append(got, object)
			}
		}
		gotText, _ := json.Marshal(got)
		if wantText, _ := json.Marshal(want); string(gotText) != string(wantText) {
			t.Fatalf("seed %d, commit %d:\n got %s\nwant %s", run.Seed, record.Seq, gotText, wantText)
		}
	}
}
