package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/kube/manifest"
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

func TestACronJobsDescriptionHasItsSkippedTimesInItsZone(t *testing.T) {
	log := &archive.Files{Paths: []string{"../../control/readmodel/testdata/format1/simulated-jobs.jsonl"}}
	object := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "minutely", UID: "cron-158"}}
	s, _, err := readCronJob(t.Context(), log, object)
	testbed.Must(t, err)
	object.Spec = s.CronJob.Spec
	object.Spec.TimeZone = new("Asia/Tokyo")
	_, _ = manifest.Sites{}.AdmitCronJob(object, manifest.AnyHost) // It adds the defaults that the simulator leaves out.
	var d description
	testbed.Must(t, describeCronJob(t.Context(), &d, log, object))
	want := regexp.MustCompile(`Skipped:\n.*\n.* 09:09:00 \+0900 +1 +Restored: .*\n.* 09:10:00 \+0900 +1 +Forbidden: `)
	if !want.MatchString(d.text.String()) {
		t.Errorf("got:\n%s", &d.text)
	}
}
