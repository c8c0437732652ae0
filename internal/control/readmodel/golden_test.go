package readmodel_test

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
	"github.com/cellactor/cellactor/actors/deletion"
	"github.com/cellactor/cellactor/actors/denial"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/actors/token"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/dev/testbed"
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
			store := readmodel.NewStore()
			for line := range bytes.Lines(data) {
				commit := readWhole(t, line)
				for _, event := range commit.Events {
					delete(unseen, events.TypeOf(event))
				}
				if store.Tables[commit.Kind] == nil {
					t.Fatalf("readmodel.Kinds lacks the kind %s", commit.Kind)
				}
				_, err := store.Tables[commit.Kind].Apply(commit)
				testbed.Must(t, err)
				testbed.Must(t, json.NewEncoder(&states).Encode(stateOf(store, commit.Key())))
			}
			statesPath := strings.TrimSuffix(path, ".jsonl") + ".states"
			if *update {
				testbed.Must(t, os.WriteFile(statesPath, states.Bytes(), 0o644))
			}
			want, err := os.ReadFile(statesPath)
			if err != nil {
				t.Fatalf("%v; for a new log, run this test with -update", err)
			}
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

// stateOf gives what the golden states have of an entity. A kind without a case of its own shows as its object.
func stateOf(store readmodel.Store, key events.Key) any {
	switch key.Kind {
	case events.KindPod:
		fold := store.Pods.Get(key)
		if fold.State.Pod == nil {
			tombstone, _ := fold.Tombstone(pod.Rules{})
			return tombstone
		}
		return pod.StateMessage(fold)
	case events.KindCluster:
		return cluster.Kind.In(store.Tables).Get(key).State
	case events.KindNode:
		return node.StateMessage(store.Nodes.Get(key))
	case events.KindDaemonSet:
		return daemonset.Kind.Object(store.DaemonSets.Get(key))
	case events.KindImage:
		return store.Images.Get(key).State
	case events.KindRoster:
		return roster.Kind.In(store.Tables).Get(key).State
	case events.KindDeletion:
		return deletion.Kind.In(store.Tables).Get(key).State
	case events.KindDenial:
		return denial.Kind.In(store.Tables).Get(key).State
	case events.KindToken:
		return token.Kind.In(store.Tables).Get(key).State
	case events.KindLaunch:
		return launch.Kind.In(store.Tables).Get(key).State.Summary()
	}
	if table := store.Tables[key.Kind]; table.About().Resource != nil {
		object, _ := table.Object(key)
		return object
	}
	return nil
}
