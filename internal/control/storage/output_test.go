package storage

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

func TestTheOutputOfAnExpiredPodStaysWithItsJob(t *testing.T) {
	store := readmodel.NewStore()
	d, source := Disk{Store: &store}, output.Source{Namespace: "default", Pod: "sweep-1400-p86mj", UID: "uid"}
	for deleted, want := range map[bool]output.Stage{false: output.Finished, true: output.Gone} {
		store.Jobs.Put(&entity.Fold[job.State]{Key: events.JobKey("default", "sweep"), State: job.State{Job: &batchv1.Job{}, Deleted: deleted}})
		if got := d.stageOf(source); got != want {
			t.Errorf("the Job is deleted: %t, and its pod's output is at the stage %v", deleted, got)
		}
	}
}
