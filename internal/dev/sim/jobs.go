package sim

import (
	"fmt"
	"math"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

const (
	// flaky stands for an exit code that each run draws afresh.
	flaky = "flaky"
	// fatalCode is what the simulated failure policies look for.
	fatalCode   = 42
	cronJobName = "minutely"
	secondStage = "sum"
)

// randomJob has the defaults that admission gives.
func (w *world) randomJob(name string) *batchv1.Job {
	spec := w.randomPod(name)
	spec.policy = pick(w, corev1.RestartPolicyNever, corev1.RestartPolicyNever, corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure)
	spec.runFor, spec.exitCode = pick(w, w.between(latency, 20*time.Second), w.between(time.Second, storm)).Round(time.Millisecond), 0
	delete(spec.options, "lease")
	delete(spec.options, "cloud-route") // Its pods would take the route from each other.
	pod := spec.manifest()
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name},
		Spec: batchv1.JobSpec{
			Template:    corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: pod.Annotations}, Spec: pod.Spec},
			Parallelism: new(pick[int32](w, 1, 2, 3)), Completions: new(pick[int32](w, 1, 2, 4)), BackoffLimit: new(pick[int32](w, 0, 1, 3)),
			CompletionMode: new(pick(w, batchv1.IndexedCompletion, batchv1.IndexedCompletion, batchv1.NonIndexedCompletion)),
			Suspend:        new(false), PodReplacementPolicy: new(pick(w, batchv1.TerminatingOrFailed, batchv1.Failed)),
			ActiveDeadlineSeconds:   pick(w, nil, nil, nil, new(int64(4)), new(int64(60))),
			TTLSecondsAfterFinished: pick(w, nil, nil, new(int32(0)), new(int32(30))),
		},
	}
	if spec.policy == corev1.RestartPolicyNever {
		w.addFailures(job)
	}
	switch indexed := podspec.IsIndexed(job); {
	case indexed && w.oneIn(5):
		job.Spec.SuccessPolicy = &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{{SucceededCount: new(int32(1))}}}
	case !indexed && w.oneIn(3):
		job.Spec.Completions = nil
	}
	return job
}

func (w *world) addFailures(job *batchv1.Job) {
	spec := &job.Spec
	if !w.oneIn(3) {
		spec.Template.Spec.Containers[0].Command[1] = flaky
	}
	actions := []batchv1.PodFailurePolicyAction{batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionIgnore}
	if podspec.IsIndexed(job) && w.oneIn(2) {
		spec.BackoffLimit, spec.BackoffLimitPerIndex = new(int32(math.MaxInt32)), new(pick[int32](w, 0, 1))
		spec.MaxFailedIndexes = pick(w, nil, new(int32(0)))
		actions = append(actions, batchv1.PodFailurePolicyActionFailIndex)
	}
	if w.oneIn(3) {
		codes := &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{fatalCode}}
		disrupted := []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
		spec.PodReplacementPolicy = new(batchv1.Failed)
		spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{
			{Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: disrupted}, {Action: pick(w, actions...), OnExitCodes: codes},
		}}
	}
}

func (w *world) applyJob(job *batchv1.Job) {
	w.command(func() reactor.Message { return protocol.ApplyJob{Job: job, UID: w.newID(job.Name + "-")} })
}

// scheduleJobs gives a run one Job or a pipeline of two, and now and then a CronJob.
func (w *world) scheduleJobs(within time.Duration) {
	first := w.randomJob("sweep")
	w.scheduleJob(first, within)
	if w.oneIn(3) {
		second := w.randomJob(secondStage)
		second.Annotations = map[string]string{podspec.AfterAnnotation: podspec.JobPrefix + first.Name}
		if w.oneIn(2) {
			results := corev1.CSIVolumeSource{Driver: podspec.Driver, VolumeAttributes: map[string]string{podspec.ArtifactsOfAttribute: "job/sweep"}}
			template := &second.Spec.Template.Spec
			template.Volumes = append(template.Volumes, corev1.Volume{Name: "results", VolumeSource: corev1.VolumeSource{CSI: &results}})
		}
		w.scheduleJob(second, within)
	}
	if w.oneIn(3) {
		w.scheduleCronJob(within)
	}
}

// scheduleJob has users change, retry, delete and apply a Job again, and delete its pods.
func (w *world) scheduleJob(job *batchv1.Job, within time.Duration) {
	key, at := events.JobKey(job.Namespace, job.Name), w.between(latency, within/2)
	w.after(at, func() { w.applyJob(job) })
	for range pick(w, 0, 1, 3, 6) {
		// Some come close to the pods' creation and dispatch, where the races are.
		at += pick(w, w.between(latency, 40*latency), bootTime+w.between(latency, 40*latency), w.between(time.Second, within/2))
		changed := job.DeepCopy()
		changed.Spec.Parallelism, changed.Spec.Suspend = new(pick[int32](w, 1, 2, 3)), new(w.oneIn(2))
		w.after(min(at, within), pick(w,
			func() { w.applyJob(changed) },
			func() { w.applyJob(job) },
			func() { w.commandAfter(0, protocol.RetryJob{Key: key}) },
			func() { w.commandAfter(0, protocol.DeleteJob{Key: key}) },
			func() { w.meddleWithPod(key) },
		))
	}
	if w.oneIn(2) {
		w.commandAfter(within+w.between(time.Second, 2*within), protocol.RetryJob{Key: key})
	}
}

// meddleWithPod deletes one of a Job's pods, or takes the name of its next try.
func (w *world) meddleWithPod(key events.Key) {
	tries := w.oracle.jobs.latest[key].State.Tries
	if len(tries) == 0 {
		return
	}
	try := pick(w, tries...)
	if w.oneIn(4) {
		w.create(podSpec{name: fmt.Sprint(try.Member.Name, "-2"), policy: corev1.RestartPolicyNever, image: "app", runFor: time.Second})
	}
	w.commandAfter(0, protocol.DeletePod{Key: events.PodKey(key.Namespace, try.Member.Name)})
}

func (w *world) scheduleCronJob(within time.Duration) {
	job := w.randomJob(cronJobName)
	job.Spec.Completions = new(int32(1))
	cronJob := &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: cronJobName},
		Spec: batchv1.CronJobSpec{
			Schedule: "* * * * *", Suspend: new(false), JobTemplate: batchv1.JobTemplateSpec{Spec: job.Spec},
			ConcurrencyPolicy:          pick(w, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent),
			StartingDeadlineSeconds:    pick(w, nil, nil, new(int64(10))),
			SuccessfulJobsHistoryLimit: new(pick[int32](w, 0, 1, 3)), FailedJobsHistoryLimit: new(pick[int32](w, 0, 1)),
		},
	}
	w.cronJob = cronJob
	key, minute := events.CronJobKey(job.Namespace, cronJobName), epoch.Unix()/60+1
	w.after(w.between(latency, within/4), func() { w.applyCronJob(false) })
	for range pick(w, 0, 0, 2) {
		w.after(pick(w, time.Minute, 2*time.Minute)+w.between(latency, time.Minute), pick(w,
			func() { w.applyCronJob(w.oneIn(2)) },
			func() { w.commandAfter(0, protocol.DeleteCronJob{Key: key}) },
			func() {
				w.commandAfter(0, protocol.RetryJob{Key: events.JobKey(job.Namespace, fmt.Sprint(cronJobName, "-", minute))})
			},
		))
	}
	if w.oneIn(6) { // A user takes the name of the second run.
		job.Name = fmt.Sprint(cronJobName, "-", minute+1)
		w.after(w.between(latency, within), func() { w.applyJob(job) })
	}
}

func (w *world) applyCronJob(suspend bool) {
	cronJob := w.cronJob.DeepCopy()
	cronJob.Spec.Suspend = &suspend
	w.command(func() reactor.Message { return protocol.ApplyCronJob{CronJob: cronJob, UID: w.newID("cron-")} })
}

// stopCronJob lets a run settle.
func (w *world) stopCronJob() {
	if w.cronJob == nil {
		return
	}
	w.requireCronJobAlive()
	if w.oneIn(2) {
		w.applyCronJob(true)
	} else {
		w.commandAfter(0, protocol.DeleteCronJob{Key: events.CronJobKey(w.cronJob.Namespace, cronJobName)})
	}
	w.advance(time.Second)
}
