package controller_test

import (
	"os"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// finishedIn names the pods whose end the whole history tells of.
func (r *rig) finishedIn(key events.Key) (names string, err error) {
	for record, err := range r.history().Records(r.Context(), client.LogOptions{Entity: key}) {
		if err != nil {
			return names, err
		}
		if strings.Contains(string(record.Data), `"PodFinished"`) {
			names += record.Key.Name + " "
		}
	}
	return names, nil
}

func TestEveryUserReadsTheArchivedHistoryThatIsTheirs(t *testing.T) {
	onBoth(t, func(r *rig) {
		for _, namespace := range []string{"own", "other"} {
			r.await(r.accept(commands.CreatePod, manifest("name: "+namespace+"-job, namespace: "+namespace, "Never", "echo")),
				commands.StageFinished)
			r.accept(commands.DeletePod, "{name: "+namespace+"-job, namespace: "+namespace+"}")
		}
		r.archive()
		if r.inStream("own-job") != "Archived" {
			r.Fatalf("the stream still has %q", r.inStream("own-job"))
		}
		if names, err := r.as("auditor", events.Viewer).finishedIn(events.Key{}); names != "own-job other-job " || err != nil {
			r.Errorf("a viewer reads of %q: %v", names, err)
		}
		confined := r.as("team", events.Viewer, "own")
		if names, err := confined.finishedIn(events.Key{Namespace: "own"}); names != "own-job " || err != nil {
			r.Errorf("a confined viewer reads of %q: %v", names, err)
		}
		for _, key := range []events.Key{{}, {Namespace: "other"}, {Kind: events.KindPod}, {Kind: events.KindNode}} {
			if names, err := confined.finishedIn(key); names != "" || commands.CodeOf(err) != commands.Forbidden {
				r.Errorf("of %q, a confined viewer reads of %q: %v", key, names, err)
			}
		}
	})
}

func TestABackupHasTheArchives(t *testing.T) {
	r := start(t)
	r.runAndDelete(job("old"))
	r.archive()
	before := r.verify()
	r.moveTo(r.backUp())
	r.verify(before)
	if names, err := r.finishedIn(events.Key{}); names != "old " || err != nil {
		t.Errorf("the restored history tells of %q: %v", names, err)
	}
}

func TestAnArchiveFileInTheDataDirectoryIsTakenIn(t *testing.T) {
	r := start(t, oldTombstones(t))
	testbed.Eventually(t, "a user without the file reads it", func() bool {
		names, _ := r.finishedIn(events.Key{})
		return names == "old reused "
	})
	testbed.Must(t, os.RemoveAll(r.options.Dir.Archives()))
	r.restart()
	r.verify()
}

func TestTheStreamKeepsWhatOnlyAnAbsentArchiveHas(t *testing.T) {
	r := start(t, oldTombstones(t), func(o *setup) { testbed.Must(t, os.RemoveAll(o.Dir.Archives())) })
	r.runAndDelete(job("new"))
	whole := r.inStream("reused")
	r.archive()
	if r.inStream("reused") != whole || r.inStream("new") != "Archived" {
		t.Fatalf("the stream has %q of the old pod, and %q of the new", r.inStream("reused"), r.inStream("new"))
	}
	_, err := r.free(commands.Archive{Through: r.logLength(), TrustAbsent: true})
	testbed.Must(t, err)
	if r.inStream("reused") != "" {
		t.Errorf("the stream still has %q", r.inStream("reused"))
	}
}
