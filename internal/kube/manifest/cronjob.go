package manifest

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/schedule"
)

const (
	maxCronJobName = 52
	maxHistory     = 1000
	// minuteSuffix stands in for the scheduled minute in a Job's name.
	minuteSuffix = "-00000000"
)

// CronJob decodes an object of that kind. The warnings say what was dropped. AdmitCronJob adds the defaults and the checks.
func (o Object) CronJob() (cronJob *batchv1.CronJob, warnings []string, err error) {
	cronJob = &batchv1.CronJob{}
	warnings, err = Decode(o, "batch/v1", cronJob, &cronJob.ObjectMeta)
	delete(cronJob.Spec.JobTemplate.Annotations, corev1.LastAppliedConfigAnnotation)
	delete(cronJob.Spec.JobTemplate.Spec.Template.Annotations, corev1.LastAppliedConfigAnnotation)
	return cronJob, warnings, err
}

// AdmitCronJob is Admit for a CronJob. Its jobTemplate gets a Job's defaults and checks, since its Jobs are not admitted again.
func (s Sites) AdmitCronJob(cronJob *batchv1.CronJob, expectHost HostCheck) ([]string, error) {
	setCronJobDefaults(cronJob)
	if errs := validateCronJob(cronJob); len(errs) > 0 {
		return nil, refuseAll(errs)
	}
	job := &cronJob.Spec.JobTemplate
	warnings, err := s.admitTemplate(&job.Spec, cronJob.Namespace, "spec.jobTemplate."+templatePrefix, expectHost)
	if err != nil {
		return nil, err
	}
	if hasName(job.ObjectMeta) {
		warnings = append(warnings, "spec.jobTemplate.metadata: a name or a namespace has no effect: the CronJob names its Jobs")
	}
	job.ObjectMeta = metav1.ObjectMeta{Labels: job.Labels, Annotations: job.Annotations}
	return warnings, checkSize(cronJob, "the CronJob")
}

func setCronJobDefaults(cronJob *batchv1.CronJob) {
	const usualSuccesses, usualFailures = 3, 1
	cronJob.APIVersion, cronJob.Kind = "batch/v1", "CronJob"
	setDefault(&cronJob.Namespace, commands.DefaultNamespace)
	spec := &cronJob.Spec
	setDefault(&spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
	setDefault(&spec.Suspend, new(false))
	setDefault(&spec.SuccessfulJobsHistoryLimit, new(int32(usualSuccesses)))
	setDefault(&spec.FailedJobsHistoryLimit, new(int32(usualFailures)))
	setJobDefaults(&spec.JobTemplate.Spec)
}

func validateCronJob(cronJob *batchv1.CronJob) field.ErrorList {
	spec, v := cronJob.Spec, validator{errs: plainMetadata(cronJob.ObjectMeta, events.KindCronJob)}
	if path := metadataPath.Child("name"); len(cronJob.Name) > maxCronJobName {
		v.add(field.Invalid(path, cronJob.Name, fmt.Sprintf("must have at most %d characters", maxCronJobName)))
	} else if len(v.errs) == 0 {
		v.jobName(path, cronJob.Name+minuteSuffix, spec.JobTemplate.Spec)
	}
	for _, key := range slices.Sorted(maps.Keys(cronJob.Annotations)) {
		if annotation.Reserved(key) {
			v.add(field.Forbidden(metadataPath.Child("annotations").Key(key),
				"those of its Jobs go in spec.jobTemplate.metadata, and those of its pods in spec.jobTemplate.spec.template.metadata"))
		}
	}
	v.schedule(spec)
	v.add(oneOf(specPath.Child("concurrencyPolicy"), spec.ConcurrencyPolicy,
		batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)...)
	if deadline := spec.StartingDeadlineSeconds; deadline != nil {
		v.between(specPath.Child("startingDeadlineSeconds"), *deadline, 0, math.MaxInt32)
	}
	v.between(specPath.Child("successfulJobsHistoryLimit"), int64(*spec.SuccessfulJobsHistoryLimit), 0, maxHistory)
	v.between(specPath.Child("failedJobsHistoryLimit"), int64(*spec.FailedJobsHistoryLimit), 0, maxHistory)

	job, meta := spec.JobTemplate, specPath.Child("jobTemplate", "metadata")
	v.onlyLabelsAndAnnotations(meta, job.ObjectMeta)
	v.add(sorted(metavalidation.ValidateLabels(job.Labels, meta.Child("labels")))...)
	v.add(sorted(apivalidation.ValidateAnnotations(job.Annotations, meta.Child("annotations")))...)
	v.jobAnnotations(meta, job.Annotations)
	v.jobSpec(specPath.Child("jobTemplate", "spec"), job.Spec, "")
	return v.errs
}

func (v *validator) schedule(spec batchv1.CronJobSpec) {
	if _, err := schedule.Zone(spec.TimeZone); err != nil {
		v.add(field.Invalid(specPath.Child("timeZone"), *spec.TimeZone, err.Error()))
	}
	if spec.Schedule == "" {
		v.add(field.Required(specPath.Child("schedule"), "five fields, or a macro such as @daily"))
	} else if _, err := schedule.Parse(spec.Schedule, time.UTC); err != nil {
		v.add(field.Invalid(specPath.Child("schedule"), spec.Schedule, err.Error()))
	}
}
