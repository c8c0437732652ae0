package cronjob

import (
	"cmp"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

var resource = kind.Resource{
	Type:       typeMeta,
	New:        func() metav1.Object { return &batchv1.CronJob{} },
	Read:       access.Need{Role: events.Viewer},
	Write:      access.Need{Role: events.Operator},
	ApplyOrder: 2,
	Decode:     func(object manifest.Object) (metav1.Object, []string, error) { return object.CronJob() },
	Admit: func(object metav1.Object, sites manifest.Sites) ([]string, error) {
		return sites.AdmitCronJob(object.(*batchv1.CronJob), manifest.AnyHost)
	},
	Delete:      func(key events.Key, uid string) reactor.Message { return protocol.DeleteCronJob{Key: key, UID: uid} },
	Columns:     []string{"SCHEDULE", "TIMEZONE", "SUSPEND", "ACTIVE", "LAST SCHEDULE"},
	WideColumns: []string{"CONTAINERS", "IMAGES", "SELECTOR"},
	RowAt:       row,
}

func row(object metav1.Object, now time.Time) []string {
	cronJob := object.(*batchv1.CronJob)
	spec, suspended, last := cronJob.Spec, "False", "<none>"
	if spec.Suspend != nil && *spec.Suspend {
		suspended = "True"
	}
	if at := cronJob.Status.LastScheduleTime; at != nil {
		last = duration.HumanDuration(now.Sub(at.Time))
	}
	own := []string{spec.Schedule, *cmp.Or(spec.TimeZone, new("<none>")), suspended, fmt.Sprint(len(cronJob.Status.Active)), last}
	return append(own, kind.TemplateRow(spec.JobTemplate.Spec.Template, nil)...)
}
