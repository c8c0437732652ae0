package podspec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// AfterAnnotation lists the Jobs that a Job waits for, as in "job/a job/b".
const AfterAnnotation = "cellactor/after"

// JobPrefix starts the name of a Job in AfterAnnotation and in artifactsOf.
const JobPrefix = "job/"

// IndexVariable tells the containers of an Indexed Job their index.
const IndexVariable = "JOB_COMPLETION_INDEX"

// A JobMember is what sets one pod of a Job apart from the others.
type JobMember struct {
	Name, UID string
	Index     int32
	// Failures counts those of the index's earlier tries, and Ignored those that the podFailurePolicy did not count.
	Failures, Ignored int32
}

// IsIndexed reports whether each of a Job's completions has an index.
func IsIndexed(job *batchv1.Job) bool {
	return job.Spec.CompletionMode != nil && *job.Spec.CompletionMode == batchv1.IndexedCompletion
}

// After gives the names of the Jobs that must be Complete before a Job starts.
func After(job *batchv1.Job) (names []string) {
	for word := range strings.FieldsSeq(job.Annotations[AfterAnnotation]) {
		names = append(names, strings.TrimPrefix(word, JobPrefix))
	}
	return names
}

// Producers gives the names of the Jobs whose artifacts a Job's pods take.
func Producers(job *batchv1.Job) (names []string) {
	for _, volume := range FileVolumes(TemplateOf(job)) {
		if name, isJob := strings.CutPrefix(volume.ArtifactsOf, JobPrefix); isJob {
			names = append(names, name)
		}
	}
	return names
}

// TemplateOf gives what all pods of a Job have in common, under the Job's name. It shares memory with the Job.
func TemplateOf(job *batchv1.Job) *corev1.Pod {
	template := job.Spec.Template
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = job.Namespace, job.Name
	return pod
}

// OfJob makes one pod of a Job.
func OfJob(job *batchv1.Job, member JobMember) *corev1.Pod {
	pod := TemplateOf(job).DeepCopy()
	pod.Name, pod.UID = member.Name, types.UID(member.UID)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	if !IsIndexed(job) {
		return pod
	}
	index := fmt.Sprint(member.Index)
	pod.Spec.Hostname = job.Name + "-" + index
	metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, index)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, index)
	if job.Spec.BackoffLimitPerIndex != nil {
		pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = fmt.Sprint(member.Failures)
		if member.Ignored > 0 {
			pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation] = fmt.Sprint(member.Ignored)
		}
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			if !slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == IndexVariable }) {
				containers[i].Env = append(containers[i].Env, corev1.EnvVar{Name: IndexVariable, Value: index})
			}
		}
	}
	return pod
}

// WithIdentity gives a copy of a Job with a UID, and with the selector and the labels that tie its pods to that UID.
func WithIdentity(job *batchv1.Job, uid string) *batchv1.Job {
	job = job.DeepCopy()
	job.UID = types.UID(uid)
	job.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{batchv1.ControllerUidLabel: uid}}
	for key, value := range IdentityLabels(job.Name, uid) {
		metav1.SetMetaDataLabel(&job.Spec.Template.ObjectMeta, key, value)
	}
	if len(job.Labels) == 0 {
		job.Labels = maps.Clone(job.Spec.Template.Labels)
	}
	return job
}

// IdentityLabels gives the labels that every pod of a Job gets.
func IdentityLabels(name, uid string) map[string]string {
	return map[string]string{batchv1.JobNameLabel: name, "job-name": name, batchv1.ControllerUidLabel: uid, "controller-uid": uid}
}
