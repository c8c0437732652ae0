package view_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cellactor/cellactor/actors/cluster"
	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/actors/token"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/testbed"
	"github.com/cellactor/cellactor/internal/view"
)

var update = flag.Bool("update", false, "write the states that the golden logs give; never the logs")

// A golden log is what a release stored, as audit log -o jsonl gives it. It is
// never changed: every later build must read all of it, and come to the states
// in the file beside it. A new format, or a new type of event, adds a log.
func TestGoldenLogs(t *testing.T) {
	logs, err := filepath.Glob("testdata/format*/*.jsonl")
	testbed.Must(t, err)
	unseen := map[string]bool{}
	for _, event := range events.All() {
		unseen[events.TypeOf(event)] = true
	}
	for _, path := range logs {
		t.Run(path, func(t *testing.T) {
			data, err := os.ReadFile(path)
			testbed.Must(t, err)
			var states bytes.Buffer
			f := folds{table[pod.State]{}, table[node.State]{}, table[launch.State]{}, table[daemonset.State]{}, table[token.State]{}, table[cluster.State]{}, table[roster.State]{}}
			for line := range bytes.Lines(data) {
				commit := readWhole(t, line)
				for _, event := range commit.Events {
					delete(unseen, events.TypeOf(event))
				}
				testbed.Must(t, json.NewEncoder(&states).Encode(f.apply(t, events.Record{Key: commit.Key(), Seq: commit.Seq, Data: line})))
			}
			statesPath := strings.TrimSuffix(path, ".jsonl") + ".states"
			if *update {
				testbed.Must(t, os.WriteFile(statesPath, states.Bytes(), 0o644))
			}
			want, err := os.ReadFile(statesPath)
			testbed.Must(t, err)
			if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(states.String(), "\n")); diff != "" {
				t.Errorf("the states differ (-want +got):\n%s", diff)
			}
		})
	}
	if len(unseen) > 0 {
		t.Errorf("no golden log has %v", slices.Sorted(maps.Keys(unseen)))
	}
}

// readWhole fails if decoding drops or changes anything.
func readWhole(t *testing.T, line []byte) events.Commit {
	var commit events.Commit
	testbed.Must(t, json.Unmarshal(line, &commit))
	again, err := json.Marshal(commit)
	testbed.Must(t, err)
	var stored, read any
	testbed.Must(t, json.Unmarshal(line, &stored))
	testbed.Must(t, json.Unmarshal(again, &read))
	if diff := cmp.Diff(stored, read); diff != "" {
		t.Errorf("commit %d is not read whole (-stored +read):\n%s", commit.Seq, diff)
	}
	return commit
}

type table[S any] map[events.Key]shell.Fold[S]

type folds struct {
	pods     table[pod.State]
	nodes    table[node.State]
	launches table[launch.State]
	sets     table[daemonset.State]
	tokens   table[token.State]
	cluster  table[cluster.State]
	roster   table[roster.State]
}

func (f folds) apply(t *testing.T, record events.Record) any {
	switch record.Key.Kind {
	case events.KindPod:
		fold := apply(t, f.pods, pod.Rules{}, record)
		if fold.Archived() {
			residue, _ := fold.Residue(pod.Rules{})
			return residue
		}
		return view.PodState(fold)
	case events.KindCluster:
		return apply(t, f.cluster, cluster.Rules{}, record).State
	case events.KindNode:
		return view.NodeState(apply(t, f.nodes, node.Rules{}, record))
	case events.KindDaemonSet:
		return view.DaemonSet(apply(t, f.sets, daemonset.Rules{}, record))
	case events.KindRoster:
		return apply(t, f.roster, roster.Rules{}, record).State
	case events.KindToken:
		return apply(t, f.tokens, token.Rules{}, record).State
	default:
		return apply(t, f.launches, launch.Rules{}, record).State.Summary()
	}
}

func apply[S any](t *testing.T, table table[S], rules shell.Rules[S], record events.Record) shell.Fold[S] {
	fold := table[record.Key]
	fold.Key = record.Key
	if fold = fold.Apply(rules, record); fold.Quarantine != "" {
		t.Fatal(fold.Quarantine)
	}
	table[record.Key] = fold
	return fold
}
