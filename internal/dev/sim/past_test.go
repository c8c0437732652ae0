package sim

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/audit/audittest"
)

// The oracle's fold at a sequence is the controller's: a run fails if the two ever differ.
func TestTimeTravelGivesWhatTheControllerHeldAtEverySequence(t *testing.T) {
	// Each of these is taken from the first short run that has it.
	wanted := []string{"Archived", "Resumed", "DaemonSetDeleted", "HostRemoved", "AttemptEnded CellLost", string(tombstonePurged)}
	for seed := uint64(1); len(wanted) > 0; seed++ {
		if seed > 400 {
			t.Fatalf("no short run has %q", wanted)
		}
		run, before := Run(seed), len(wanted)
		if run.log.length() > 200 {
			continue
		}
		wanted = slices.DeleteFunc(wanted, func(name string) bool { return run.Reached[name] > 0 })
		if len(wanted) < before {
			compareEverySequence(t, run)
		}
	}
}

func compareEverySequence(t *testing.T, run Result) {
	held := map[events.Key]any{}
	for _, record := range run.log.records {
		delete(held, record.Key)
		p, n := run.log.pods.bySeq[record.Seq], run.log.nodes.bySeq[record.Seq]
		set, v := run.log.sets.bySeq[record.Seq], run.log.values.bySeq[record.Seq]
		switch {
		case p.State.Exists():
			held[record.Key] = pod.Object(p)
		case n.State.Exists() && !n.Archived():
			held[record.Key] = node.Object(n)
		case set.State.Exists():
			held[record.Key] = daemonset.Kind.Object(set)
		case v.State.Current != nil:
			held[record.Key] = valuesKinds[record.Key.Kind].Object(v)
		}
		var want, got []any
		for _, key := range slices.SortedFunc(maps.Keys(held), events.Key.Compare) {
			want = append(want, held[key])
		}
		history := audittest.History(run.log.records[:min(len(run.log.records), int(record.Seq)+3)])
		world, err := audit.Replay{At: audit.Moment{Seq: record.Seq}}.Run(t.Context(), history)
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

var valuesKinds = map[events.Kind]kind.Of[values.State]{events.KindSecret: values.SecretKind, events.KindConfigMap: values.ConfigMapKind}
