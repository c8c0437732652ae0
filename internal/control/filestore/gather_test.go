package filestore

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

var sweep = events.JobKey("", "sweep")

// try saves each text as an artifact of a pod of the Job, which has expired.
func (r *rig) try(index int32, outcome events.Outcome, texts ...string) events.TryEnded {
	ended := events.TryEnded{Try: events.Try{Index: index}, Count: events.Count{Outcome: outcome}}
	from := Sender{Pod: fmt.Sprint(outcome, index), Job: JobRef{Name: sweep.Name, UID: "uid"}}
	for _, text := range texts {
		ended.Artifacts = append(ended.Artifacts, events.ArtifactSaved{Tree: r.save(from, files.PodScope("pod", from.Pod), text)})
	}
	return ended
}

func (r *rig) gatherFrom(uid string, tries ...events.TryEnded) (tree events.Tree, err error) {
	r.EndedTries = func(_ context.Context, _ events.Key, _ string, visit func(events.TryEnded) error) error {
		for _, try := range tries {
			if err := visit(try); err != nil {
				return err
			}
		}
		return nil
	}
	testbed.Eventually(r.t, "the artifacts are gathered", func() (ready bool) {
		tree, ready, err = r.gathered(sweep, uid)
		return ready
	})
	return tree, err
}

func TestAJobsArtifactsAreGatheredByIndex(t *testing.T) {
	r := newRig(t, nil)
	tree, err := r.gatherFrom("uid",
		r.try(1, events.OutcomeSucceeded, "overlapped", "one"), r.try(0, events.OutcomeSucceeded, "zero"), r.try(0, events.OutcomeFailed, "half"))
	testbed.Must(t, err)
	var got []string
	testbed.Must(t, r.reader(Area{Scope: tree.Scope}).Open(t.Context(), tree)(func(entry filetree.Entry, content io.Reader) error {
		text, err := io.ReadAll(content)
		got = append(got, entry.Path+"="+string(text))
		return err
	}))
	if strings.Join(got, " ") != "1/a=one 0/a=zero" {
		t.Errorf("got %q", got)
	}

	lost := r.try(7, events.OutcomeSucceeded, "lost")
	lost.Artifacts[0].Tree.Digest = files.BlobOf([]byte("other")).Digest
	large := strings.Repeat("x", 600<<10)
	for want, tries := range map[string][]events.TryEnded{
		"declares no artifacts": {r.try(0, events.OutcomeSucceeded)},
		"index 7":               {r.try(0, events.OutcomeSucceeded, "zero"), lost},
		"files.maxPerPod":       {r.try(2, events.OutcomeSucceeded, large), r.try(3, events.OutcomeSucceeded, large)},
	} {
		if _, err := r.gatherFrom(strings.Fields(want)[0], tries...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheArtifactsOfAnExpiredPodStayWithItsJob(t *testing.T) {
	r := newRig(t, nil)
	tree := r.try(0, events.OutcomeSucceeded, "result").Artifacts[0].Tree
	state := job.State{Job: &batchv1.Job{}}
	state.Job.Name, state.Job.UID = sweep.Name, "uid"
	survives := func(maxAge time.Duration) bool {
		r.Entities.Jobs.Put(&entity.Fold[job.State]{Key: sweep, State: state})
		r.MaxAge = maxAge
		round := r.round()
		testbed.Must(t, round.expireTrees(t.Context()))
		testbed.Must(t, round.makeRoom(t.Context()))
		return !r.Lacks("", tree)
	}
	if !survives(0) {
		t.Fatal("a running Job loses a result")
	}
	state.Verdict, state.FinishedAt = &events.JobJudged{Verdict: batchv1.JobComplete}, time.Now()
	if !survives(time.Hour) {
		t.Fatal("a listed Job loses a result for room")
	}
	state.Deleted = true
	if survives(time.Hour) {
		t.Error("a deleted Job's result does not make room")
	}
}

func TestACronJobKeepsItsUploadBetweenItsRuns(t *testing.T) {
	r, monthly := newRig(t, nil), &batchv1.CronJob{}
	upload := &corev1.CSIVolumeSource{Driver: podspec.Driver, VolumeAttributes: map[string]string{podspec.UploadAttribute: "source"}}
	monthly.Spec.JobTemplate.Spec.Template.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{CSI: upload}}}
	for _, deleted := range []bool{false, true} {
		cronjob.Kind.In(r.Entities.Tables).Put(&entity.Fold[cronjob.State]{State: cronjob.State{CronJob: monthly, Deleted: deleted}})
		if inUse := r.pins().names[events.UploadKey("", "source")]; inUse == deleted {
			t.Errorf("the CronJob is deleted: %t, and its upload is in use: %t", deleted, inUse)
		}
	}
}
