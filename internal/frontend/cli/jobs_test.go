package cli

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cellactor/cellactor/commands"
)

func TestTheTimeLeftIgnoresWhatCameBeforeAndWhatWasHeld(t *testing.T) {
	var p pace
	state := commands.JobState{Name: "sweep", Completions: new(int32(100)), Succeeded: 40, Active: 5, Suspended: true}
	start := time.Unix(1000, 0)
	p.timeLeft(state, start.Add(-time.Hour))
	state.Suspended = false
	if left := p.timeLeft(state, start); left != 0 {
		t.Errorf("it guesses %s", left)
	}
	state.Succeeded, state.FailedIndexes = 48, 2
	got := jobProgress(state, p.timeLeft(state, start.Add(time.Minute)))
	if want := "[#####     ] 48 of 100 succeeded, 2 failed, 5 active, 5m left: job/sweep"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestAnIndexsDirectoryIsReplacedOnlyIfNothingIsLost(t *testing.T) {
	dir := func(files ...string) string {
		root := t.TempDir()
		for _, name := range files {
			if err := os.WriteFile(filepath.Join(root, name), nil, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		return root
	}
	for _, old := range []string{filepath.Join(dir(), "absent"), dir(), dir("a")} {
		if err := checkCovered(old, dir("a", "b")); err != nil {
			t.Error(err)
		}
	}
	if checkCovered(dir("a", "core"), dir("a", "b")) == nil {
		t.Error("an earlier try's file would be lost, or mixed in")
	}
}
