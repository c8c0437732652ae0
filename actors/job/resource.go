package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/manifest"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

var resource = kind.Resource{
	Type:       typeMeta,
	New:        func() metav1.Object { return &batchv1.Job{} },
	Read:       access.Need{Role: events.Viewer},
	Write:      access.Need{Role: events.Operator},
	ApplyOrder: 2,
	Decode:     func(object manifest.Object) (metav1.Object, []string, error) { return object.Job() },
	Admit: func(object metav1.Object, sites manifest.Sites) ([]string, error) {
		return sites.AdmitJob(object.(*batchv1.Job), manifest.AnyHost)
	},
	Delete:      func(key events.Key, uid string) reactor.Message { return protocol.DeleteJob{Key: key, UID: uid} },
	Columns:     []string{"STATUS", "COMPLETIONS", "DURATION"},
	WideColumns: []string{"CONTAINERS", "IMAGES", "SELECTOR"},
	RowAt: func(object metav1.Object, now time.Time) []string {
		job := object.(*batchv1.Job)
		own := []string{StatusWord(job), completionsColumn(job), durationColumn(job, now)}
		return append(own, kind.TemplateRow(job.Spec.Template, job.Spec.Selector)...)
	},
}

// Condition gives a Job's condition of a type if that is true, and else nil.
func Condition(job *batchv1.Job, name batchv1.JobConditionType) *batchv1.JobCondition {
	for i, condition := range job.Status.Conditions {
		if condition.Type == name && condition.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

// StatusWord is the STATUS that kubectl shows, or Waiting.
func StatusWord(job *batchv1.Job) string {
	if stage := Condition(job, commands.StageCondition); stage != nil { // A watch marks a Job's last appearance so.
		return stage.Reason
	}
	if end := cmp.Or(Condition(job, batchv1.JobComplete), Condition(job, batchv1.JobFailed)); end != nil {
		return string(end.Type)
	}
	interim := cmp.Or(Condition(job, batchv1.JobFailureTarget), Condition(job, batchv1.JobSuccessCriteriaMet),
		Condition(job, batchv1.JobSuspended))
	switch {
	case job.DeletionTimestamp != nil:
		return "Terminating"
	case interim != nil:
		return string(interim.Type)
	case Condition(job, commands.JobWaitingCondition) != nil:
		return "Waiting"
	}
	return "Running"
}

func completionsColumn(job *batchv1.Job) string {
	switch spec := job.Spec; {
	case spec.Completions != nil:
		return fmt.Sprint(job.Status.Succeeded, "/", *spec.Completions)
	case spec.Parallelism != nil && *spec.Parallelism > 1:
		return fmt.Sprint(job.Status.Succeeded, "/1 of ", *spec.Parallelism)
	}
	return fmt.Sprint(job.Status.Succeeded, "/1")
}

func durationColumn(job *batchv1.Job, now time.Time) string {
	if job.Status.StartTime == nil {
		return "<none>"
	}
	if end := cmp.Or(Condition(job, batchv1.JobComplete), Condition(job, batchv1.JobFailed)); end != nil {
		now = end.LastTransitionTime.Time
	}
	return duration.HumanDuration(now.Sub(job.Status.StartTime.Time))
}

// Demand is how many pods a Job with a spec can have at once, after some successes.
func Demand(spec batchv1.JobSpec, succeeded int32) int {
	if spec.Completions == nil {
		return int(*spec.Parallelism)
	}
	return int(max(0, min(*spec.Parallelism, *spec.Completions-succeeded)))
}

// Demand is how many pods the Job can have at once from now on.
func (s State) Demand() int {
	if !s.open() {
		return 0
	}
	return Demand(s.Job.Spec, s.Succeeded)
}

// RefuseCycle gives the refusal for what Cycle has found.
func RefuseCycle(job *batchv1.Job, cycle []string) error {
	path := "spec.template.spec.volumes"
	if slices.Contains(podspec.After(job), cycle[1]) {
		path = "metadata.annotations[" + podspec.AfterAnnotation + "]"
	}
	return commands.RefuseField(path, "makes a cycle, in which no Job could start: %s", strings.Join(cycle, " waits for "))
}
