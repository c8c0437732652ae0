package audit_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/audit/audittest"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
)

func jobs(t *testing.T, count, atOnce int) audittest.History {
	var log eventlog.Memory
	audittest.Jobs(t, &log, count, atOnce)
	return audittest.Of(t, &log)
}

func verified(t *testing.T, history archive.Source, earlier ...checkpoint.Checkpoint) checkpoint.Checkpoint {
	t.Helper()
	end, err := audit.Verify(t.Context(), history, earlier)
	testbed.Must(t, err)
	return end
}

func wantFault(t *testing.T, history archive.Source, seq uint64, says string, earlier ...checkpoint.Checkpoint) {
	t.Helper()
	_, err := audit.Verify(t.Context(), history, earlier)
	if fault, _ := errors.AsType[*audit.Fault](err); fault == nil || fault.Seq != seq || !strings.Contains(fault.Problem, says) {
		t.Errorf("got %v, want commit %d with %q", err, seq, says)
	}
}

// forged is a careful edit: the commit gets a CRC that fits.
func forged(t *testing.T, history audittest.History, seq uint64, edit func(*events.Commit)) audittest.History {
	history = slices.Clone(history)
	commit, err := events.Decode(seq, history[seq-1].Data)
	testbed.Must(t, err)
	edit(&commit)
	history[seq-1].Data, err = commit.Encode()
	testbed.Must(t, err)
	return history
}

func TestEveryGoldenLogVerifies(t *testing.T) {
	logs, _ := filepath.Glob("../../control/readmodel/testdata/format*/*.jsonl")
	for _, path := range logs {
		text, err := os.ReadFile(path)
		testbed.Must(t, err)
		if end := verified(t, &archive.Files{Paths: []string{path}}); end.Seq != uint64(bytes.Count(text, []byte("\n"))) {
			t.Errorf("%s ends at %s", path, end)
		}
	}
	// Auditors keep checkpoints for years, so the digest must never change.
	const want = "89:12ebc092f0f0b620e923e2a89f122223b8e9c769adc04d89963ecd7c26c7854c"
	if got := verified(t, &archive.Files{Paths: []string{"../../control/readmodel/testdata/format1/real.jsonl"}}); got.String() != want {
		t.Errorf("the checkpoint is %s, want %s", got, want)
	}
}

func TestAChangedRemovedOrReorderedCommitIsNamed(t *testing.T) {
	history, random := jobs(t, 3, 3), rand.New(rand.NewPCG(1, 2))
	end := verified(t, history)
	for i, record := range history {
		changed := slices.Clone(history)
		changed[i].Data = slices.Clone(record.Data)
		changed[i].Data[random.IntN(len(record.Data))] ^= 1 << random.IntN(8)
		wantFault(t, changed, record.Seq, "has been changed")

		wantFault(t, slices.Delete(slices.Clone(history), i, i+1), record.Seq, "is missing", end)
		wantFault(t, slices.Insert(slices.Clone(history), i, record), record.Seq, "out of order")
		if rest := len(history) - i - 1; rest > 0 {
			moved, to := slices.Clone(history), i+1+random.IntN(rest)
			moved[i], moved[to] = moved[to], moved[i]
			wantFault(t, moved, record.Seq, "out of order")

			moved[i].Seq, moved[to].Seq = moved[to].Seq, moved[i].Seq
			if _, err := audit.Verify(t.Context(), moved, []checkpoint.Checkpoint{end}); err == nil {
				t.Errorf("the commits %d and %d change places and sequences unseen", i+1, to+1)
			}
		}
	}
}

func TestOnlyACheckpointShowsACarefulEdit(t *testing.T) {
	history := jobs(t, 3, 1)
	early, late := verified(t, history[:20]), verified(t, history[:50])
	verified(t, history, late, early)

	history = forged(t, history, 21, func(c *events.Commit) { c.By = "somebody else" })
	verified(t, history, early)
	_, err := audit.Verify(t.Context(), history, []checkpoint.Checkpoint{late, early})
	if err == nil || !strings.Contains(err.Error(), "commits 21 to 50") {
		t.Errorf("got %v", err)
	}
}

func TestABrokenInvariantIsNamed(t *testing.T) {
	history := jobs(t, 1, 1)
	first := func(seq uint64) events.Event {
		commit, err := events.Decode(seq, history[seq-1].Data)
		testbed.Must(t, err)
		return commit.Events[0]
	}
	grant, created := first(9).(events.SlotClaimed), first(1).(events.PodCreated)
	node, again, other := grant.Claim.Node, grant.Claim, grant
	again.Attempt, other.Claim.UID = 2, "another"
	ended, cleared := events.AttemptEnded{Reason: "CellLost"}, events.SlotCleared{Slot: "workload"}
	for _, c := range []struct {
		seq    uint64
		events events.List
		says   string
	}{
		{3, events.List{events.LaunchFilled{Machines: make([]events.Machine, 2)}}, "more machines"},
		{5, events.List{first(2)}, "recorded before"},
		{6, events.List{first(4)}, "the node exists"},
		{7, events.List{grant}, "not ready"},
		{8, events.List{created}, "the name is taken"},
		{8, events.List{first(8), first(10)}, "has not granted"},
		{9, events.List{grant, grant}, "another holder"},
		{9, events.List{other}, "no pod has that claim"},
		{9, events.List{cleared, grant}, "another epoch"},
		{9, events.List{events.NodeCordoned{}, grant}, "cordoned"},
		{9, events.List{events.NodeRestored{}, grant}, "before a restore"},
		{9, events.List{grant, first(16)}, "has not ended"},
		{9, events.List{grant, cleared}, "has not released"},
		{9, events.List{grant, events.SlotWrittenOff{Slot: "workload"}}, "silent host"},
		{10, events.List{first(10), first(13)}, "not been allowed to start"},
		{10, events.List{events.NodeChosen{Claim: again}}, "holds another claim"},
		{10, events.List{grant}, "not one of this kind"},
		{15, events.List{events.PodFinished{}, events.PodFinished{}}, "finished before"},
		{15, events.List{ended, events.Unbound{Node: node}}, "neither cleared"},
		{15, events.List{events.DeletionRequested{}, events.PodFinished{}, events.PodDeleted{}}, "still holds its claim"},
		{16, events.List{first(16), cleared}, "may still run"},
		{17, events.List{events.NodeTerminated{}}, "no decision"},
		{17, events.List{events.NodeSetAside{}, first(17)}, "set aside"},
		{20, events.List{events.Archived{}}, "not closed"},
		{17, events.List{events.Archived{}}, "not closed"},
		{20, events.List{events.Unknown{Type: "Novel", JSON: []byte(`{"type":"Novel"}`)}}, "does not know"},
	} {
		wantFault(t, forged(t, history, c.seq, func(commit *events.Commit) { commit.Events = c.events }), c.seq, c.says)
	}
	wantFault(t, forged(t, history, 12, func(c *events.Commit) { c.Version++ }), 12, "its entity's order")
	wantFault(t, forged(t, history, 12, func(c *events.Commit) { c.UID = "another" }), 12, "no such pod")
}

func TestANeverPodThatStartsTwiceIsNamed(t *testing.T) {
	// The second job's node takes the first job's pod again.
	history := jobs(t, 2, 1)
	firstPod, _ := events.Decode(1, history[0].Data)
	secondPod, _ := events.Decode(21, history[20].Data)
	history = forged(t, history, 15, func(c *events.Commit) { c.Events = events.List{events.AttemptEnded{Reason: "CellLost"}} })
	history = forged(t, history, 20, func(c *events.Commit) { c.Events = events.List{events.NothingChanged{}} })
	rename := strings.NewReplacer("job-1", "job-0", secondPod.UID, firstPod.UID, `"attempt":1`, `"attempt":2`)
	for i := 20; i < 40; i++ {
		history[i].Data, history[i].Key.Name = []byte(rename.Replace(string(history[i].Data))), rename.Replace(history[i].Key.Name)
		history = forged(t, history, uint64(i+1), func(c *events.Commit) {
			if c.Kind == events.KindPod {
				c.Version += 10
			}
			if c.Seq == 21 {
				c.Prev, c.Events = 20, events.List{events.NothingChanged{}}
			}
		})
	}
	wantFault(t, history, 31, "may have run before")
}

func TestANameThatIsUsedAgainIsHeldToItsEarlierLives(t *testing.T) {
	var log eventlog.Memory
	last := map[events.Key]events.Commit{}
	testbed.Must(t, audittest.Live(t.Context(), &log, "again", last))
	audittest.Jobs(t, &log, 10, 1) // These push the first life out to the file.
	testbed.Must(t, audittest.Live(t.Context(), &log, "again", last))
	history := audittest.Of(t, &log)
	verified(t, history)

	wantFault(t, forged(t, history, 221, func(c *events.Commit) { c.Prev = 19 }), 221, "its entity's order")
	firstLife, _ := events.Decode(1, history[0].Data)
	wantFault(t, forged(t, history[:221], 221, func(c *events.Commit) { c.UID, c.Events = firstLife.UID, firstLife.Events }), 221,
		"commit 1 has created that UID")
}

func TestALateReleaseDoesNotReopenATerminatedCell(t *testing.T) {
	history := jobs(t, 1, 1)
	var cell events.Commit
	for _, record := range history {
		if commit, _ := events.Decode(record.Seq, record.Data); commit.Kind == events.KindNode {
			cell = commit
		}
	}
	log := events.Commit{Format: events.Format, Kind: events.KindCluster, Name: events.ClusterKey.Name}
	extend := func(commit *events.Commit, event events.Event) {
		commit.Prev, commit.Seq, commit.Version, commit.Events = commit.Seq, uint64(len(history)+1), commit.Version+1, events.List{event}
		data, err := commit.Encode()
		testbed.Must(t, err)
		history = append(history, events.Record{Key: commit.Key(), Seq: commit.Seq, Data: data})
	}
	extend(&cell, events.SlotCleared{Slot: "daemon-late"})
	end := verified(t, history)
	_, digest, _ := strings.Cut(end.String(), ":")
	extend(&log, events.ArchiveWritten{From: 1, Through: end.Seq, Digest: digest})
	extend(&cell, events.Archived{})
	verified(t, history)
}
