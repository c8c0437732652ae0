package cronjob

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// The results of effects.
type (
	// due brings about a decision, which then finds what the time calls for.
	due struct{ key events.Key }
	// absent says that a run's Job was never created, and never will be.
	absent struct {
		key      events.Key
		uid, why string
	}
)

func (d due) To() reactor.Address    { return d.key }
func (a absent) To() reactor.Address { return a.key }

// Effects lists what the CronJob owes.
func (Rules) Effects(s State) (effects []entity.Effect) {
	if !s.Exists() {
		return nil
	}
	spec := s.CronJob.Spec
	room := map[batchv1.JobConditionType]int32{
		batchv1.JobComplete: *spec.SuccessfulJobsHistoryLimit, batchv1.JobFailed: *spec.FailedJobsHistoryLimit,
	}
	for _, run := range slices.Backward(s.Runs) {
		switch {
		case run.Replaced || s.deleting():
			effects = append(effects, s.tend(run, protocol.Remove, "it was replaced, or the CronJob was deleted, before it could be created"))
		case run.from != nil:
			effects = append(effects, s.tend(run, protocol.Create, "another Job has the name"))
		case run.Revision == 0:
			effects = append(effects, s.tend(run, protocol.LeaveAsIs, restored.message))
		case run.Verdict == "" || run.Interrupted:
		case room[run.Verdict] > 0:
			room[run.Verdict]--
		default:
			effects = append(effects, s.tend(run, protocol.Prune, ""))
		}
	}
	if at := s.nextDecision(); !at.IsZero() {
		effects = append(effects, entity.Effect{
			ID: fmt.Sprint("due/", s.UID(), "/", at.Unix()), NotBefore: at, ByWallClock: true, Then: entity.OnSuccess(due{s.key()}),
		})
	}
	return effects
}

func (s State) tend(run Run, wish protocol.Wish, whyAbsent string) entity.Effect {
	message := protocol.TendJob{Wish: wish, Key: events.JobKey(s.CronJob.Namespace, run.Job), UID: run.UID}
	if wish == protocol.Create {
		message.Job, message.Scheduled = jobOf(run), events.Scheduled{CronJob: s.CronJob.Name, CronJobUID: s.UID(), At: run.At}
	}
	key := s.key()
	return entity.Effect{
		ID: fmt.Sprint("job/", run.UID, "/", wish, "/", run.Revision), Message: message,
		Then: func(answer reactor.Result, err error) reactor.Message {
			if accepted, err := entity.AcceptedOf(answer, err); err != nil || accepted.UID == run.UID {
				return nil
			}
			return absent{key, run.UID, whyAbsent}
		},
	}
}

func jobOf(run Run) *batchv1.Job {
	job := NewJob(run.from, run.Job)
	job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(run.from, batchv1.SchemeGroupVersion.WithKind("CronJob"))}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, batchv1.CronJobScheduledTimestampAnnotation, run.At.Format(time.RFC3339))
	return job
}

// NewJob makes a Job from a CronJob's template.
func NewJob(cronJob *batchv1.CronJob, name string) *batchv1.Job {
	template := cronJob.Spec.JobTemplate.DeepCopy()
	return &batchv1.Job{
		TypeMeta:   metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: cronJob.Namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
}
