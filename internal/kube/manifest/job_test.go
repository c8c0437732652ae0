package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A jobSketch holds the YAML entries that a test adds to a minimal Job. With cron, it is a CronJob's.
type jobSketch struct{ metadata, spec, podMetadata, pod, cron, cronMetadata string }

func (s jobSketch) text() string {
	spec := fmt.Sprintf(`spec: {template: {metadata: {%s},
		spec: {<<: {restartPolicy: Never, containers: [{name: main, image: "app:1"}]}, %s}}, %s}`,
		s.podMetadata, s.pod, s.spec)
	if s.cron == "" {
		return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {<<: {name: sweep}, %s}, %s}", s.metadata, spec)
	}
	return fmt.Sprintf("{apiVersion: batch/v1, kind: CronJob, metadata: {<<: {name: nightly}, %s}, "+
		"spec: {<<: {schedule: '@daily'}, jobTemplate: {metadata: {%s}, %s}, %s}}", s.cronMetadata, s.metadata, spec, s.cron)
}

// admitBatch admits a manifest's first object, as a CronJob or else as a Job.
func admitBatch(text []byte) (metav1.Object, error) {
	for object, err := range Objects(text) {
		if err != nil {
			return nil, err
		}
		if object.Kind == "CronJob" {
			cronJob, _, err := object.CronJob()
			if err == nil {
				_, err = Sites{}.AdmitCronJob(cronJob, AnyHost)
			}
			return cronJob, err
		}
		job, _, err := object.Job()
		if err == nil {
			_, err = Sites{}.AdmitJob(job, AnyHost)
		}
		return job, err
	}
	return nil, commands.Refuse(commands.Invalid, "no object")
}

const (
	indexed  = "completionMode: Indexed, completions: 10, "
	perIndex = indexed + "backoffLimitPerIndex: 1, "
	policies = perIndex + "successPolicy: {rules: [{succeededIndexes: '0,2-4', succeededCount: 2}]}, podFailurePolicy: {rules: [" +
		"{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}, {action: FailIndex, onExitCodes: {operator: In, values: [1, 2]}}]}"
)

func TestAJobGetsItsDefaults(t *testing.T) {
	for spec, want := range map[string]string{
		"":               `[1,1,6,"NonIndexed",false,"TerminatingOrFailed"]`,
		"parallelism: 3": `[null,3,6,"NonIndexed",false,"TerminatingOrFailed"]`,
		policies:         `[10,1,2147483647,"Indexed",false,"Failed"]`,
	} {
		job, err := admitBatch([]byte(jobSketch{spec: spec}.text()))
		testbed.Must(t, err)
		s := job.(*batchv1.Job).Spec
		got, err := json.Marshal([]any{s.Completions, s.Parallelism, s.BackoffLimit, s.CompletionMode, s.Suspend, s.PodReplacementPolicy})
		if err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v", spec, got, err)
		}
		cronJob, err := admitBatch([]byte(jobSketch{spec: spec, cron: "timeZone: UTC"}.text()))
		testbed.Must(t, err)
		c := cronJob.(*batchv1.CronJob).Spec
		if diff := cmp.Diff(s, c.JobTemplate.Spec); diff != "" {
			t.Errorf("a jobTemplate differs:\n%s", diff)
		}
		own := fmt.Sprintln(c.ConcurrencyPolicy, *c.Suspend, *c.SuccessfulJobsHistoryLimit, *c.FailedJobsHistoryLimit)
		if own != "Allow false 3 1\n" {
			t.Errorf("got %s", own)
		}
	}
}

func TestAnExportedJobIsTheSameJob(t *testing.T) {
	for _, sketch := range []jobSketch{{spec: policies}, {podMetadata: "labels: {a: b}"}, {metadata: "labels: {a: b}"}} {
		job, err := admitBatch([]byte(sketch.text()))
		testbed.Must(t, err)
		stored := podspec.WithIdentity(job.(*batchv1.Job), "uid")
		exported := stored.DeepCopy()
		exported.ResourceVersion, exported.Status.Succeeded = "7", 1
		text, err := json.Marshal(exported)
		testbed.Must(t, err)
		again, err := admitBatch(text)
		testbed.Must(t, err)
		if diff := cmp.Diff(stored, podspec.WithIdentity(again.(*batchv1.Job), "uid")); diff != "" {
			t.Errorf("%+v:\n%s", sketch, diff)
		}
	}
}

func TestRefusalsOfJobs(t *testing.T) {
	const rule, pod, cron = "spec.podFailurePolicy.rules[0]", "spec.template.spec.", "suspend: false"
	const after, success = "metadata.annotations[cellactor/after]", "spec.successPolicy.rules"
	failure := func(text string) jobSketch { return jobSketch{spec: "podFailurePolicy: {rules: [{" + text + "}]}"} }
	codes := func(text string) jobSketch {
		return failure("action: Count, onExitCodes: {operator: In, " + text + "}")
	}
	succeeds := func(text string) jobSketch {
		return jobSketch{spec: indexed + "successPolicy: {rules: [" + text + "]}"}
	}
	for sketch, field := range map[jobSketch]string{
		{metadata: "name: " + strings.Repeat("a", 64)}:                "metadata.name",
		{metadata: "name: " + strings.Repeat("a", 62), spec: indexed}: "metadata.name",
		{metadata: "name: '', generateName: a.b-", spec: indexed}:     "metadata.generateName",
		{metadata: "annotations: {cellactor/after: a}"}:               after,
		{metadata: "annotations: {cellactor/after: 'job/a,job/b'}"}:   after,
		{metadata: "annotations: {cellactor/after: ''}"}:              after,
		{metadata: "annotations: {cellactor/artifacts: /out}"}:        "metadata.annotations[cellactor/artifacts]",
		{podMetadata: "annotations: {cellactor/after: job/a}"}:        "spec.template." + after,
		{podMetadata: "annotations: {cellactor/lease: 40s}"}:          "spec.template.metadata.annotations[cellactor/lease]",
		{podMetadata: "labels: {job-name: other}"}:                    "spec.template.metadata.labels[job-name]",

		{spec: "parallelism: 10001"}:                                          "spec.parallelism",
		{spec: "completions: -1"}:                                             "spec.completions",
		{spec: "manualSelector: true"}:                                        "spec.manualSelector",
		{spec: "selector: {matchLabels: {a: b}}"}:                             "spec.selector",
		{spec: "managedBy: kueue.x-k8s.io/multikueue"}:                        "spec.managedBy",
		{spec: "scheduling: {}"}:                                              "spec.scheduling",
		{spec: "completionMode: Indexed, parallelism: 2"}:                     "spec.completions",
		{spec: "backoffLimitPerIndex: 1"}:                                     "spec.backoffLimitPerIndex",
		{spec: indexed + "maxFailedIndexes: 1"}:                               "spec.backoffLimitPerIndex",
		{spec: perIndex + "maxFailedIndexes: 11"}:                             "spec.maxFailedIndexes",
		{spec: strings.Replace(perIndex, "10", "100001", 1)}:                  "spec.maxFailedIndexes",
		{spec: policies + ", podReplacementPolicy: TerminatingOrFailed"}:      "spec.podReplacementPolicy",
		{spec: perIndex, pod: "restartPolicy: OnFailure"}:                     pod + "restartPolicy",
		{pod: "restartPolicy: Always"}:                                        pod + "restartPolicy",
		{pod: "containers: [{name: main}]"}:                                   pod + "containers[0].image",
		failure("action: Count"):                                              rule,
		failure("action: FailIndex, onPodConditions: [{type: A}]"):            rule + ".action",
		failure("action: Count, onPodConditions: [{type: A, status: Often}]"): rule + ".onPodConditions[0].status",

		codes("values: [0]"):                                   rule + ".onExitCodes.values[0]",
		codes("values: [2, 1]"):                                rule + ".onExitCodes.values",
		codes("values: [1], containerName: x"):                 rule + ".onExitCodes.containerName",
		succeeds(""):                                           success,
		succeeds("{succeededIndexes: '5-10'}"):                 success + "[0].succeededIndexes",
		succeeds("{succeededIndexes: '1', succeededCount: 2}"): success + "[0].succeededCount",

		{cron: "schedule: '* * *'"}:                                         "spec.schedule",
		{cron: "schedule: 'TZ=UTC * * * * *'"}:                              "spec.schedule",
		{cron: "timeZone: Mars/Olympus"}:                                    "spec.timeZone",
		{cron: "concurrencyPolicy: Queue"}:                                  "spec.concurrencyPolicy",
		{cron: "failedJobsHistoryLimit: 1001"}:                              "spec.failedJobsHistoryLimit",
		{cron: cron, cronMetadata: "name: " + strings.Repeat("a", 53)}:      "metadata.name",
		{cron: cron, cronMetadata: "annotations: {cellactor/after: job/a}"}: after,
		{cron: cron, metadata: "labels: {a: 'b c'}"}:                        "spec.jobTemplate.metadata.labels",
		{cron: cron, spec: "parallelism: -1"}:                               "spec.jobTemplate.spec.parallelism",
		{cron: cron, pod: "containers: [{name: main}]"}:                     "spec.jobTemplate." + pod + "containers[0].image",
	} {
		_, err := admitBatch([]byte(sketch.text()))
		if refusal, is := errors.AsType[*commands.Error](err); !is || refusal.Field != field {
			t.Errorf("%+v: got %v, want a refusal of %s", sketch, err, field)
		}
	}
}

// A later k8s.io/api may bring a field, which would be ignored until it works or is refused.
func TestEveryFieldOfAJobHasBeenConsidered(t *testing.T) {
	job, cronJob := reflect.TypeFor[batchv1.JobSpec]().NumField(), reflect.TypeFor[batchv1.CronJobSpec]().NumField()
	if job != 17 || cronJob != 8 {
		t.Errorf("a Job's spec has %d fields, and a CronJob's %d", job, cronJob)
	}
}

func FuzzJobs(f *testing.F) {
	testbed.Seed(f, 200, jobSketch{spec: policies, metadata: "annotations: {cellactor/after: job/a}"}.text(),
		jobSketch{spec: policies, cron: "timeZone: Europe/Berlin, schedule: '*/5 1-3 * * MON'"}.text())
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := admitBatch(data); err != nil && commands.CodeOf(err) == "" {
			t.Errorf("%v is not a refusal", err)
		}
	})
}
