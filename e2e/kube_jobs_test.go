//go:build e2e && linux

package e2e

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// Each case is applied twice: to cellactor, and to Kubernetes, whose own Job controller runs its pods through the virtual node.
func TestKubeJobsEndAsTheyDoHere(t *testing.T) {
	onKube(t, func(k *kube) {
		k.join()
		var pairs [][2]jobRun
		for _, c := range jobCases {
			pair := [2]jobRun{{kube: k, jobCase: c, ctl: k.pipe}, {kube: k, jobCase: c, ctl: k.ctl(k)}}
			for i := range pair {
				pair[i].create()
			}
			if c.want != "refused" {
				pairs = append(pairs, pair)
			}
		}
		for _, pair := range pairs {
			if act := pair[0].act; act != nil {
				act(pair[0])
				act(pair[1])
			}
		}
		for _, pair := range pairs {
			ours, theirs := pair[0].awaitEnd(), pair[1].awaitEnd()
			if diff := gocmp.Diff(theirs, ours); diff != "" {
				k.Errorf("%s (-Kubernetes +cellactor):\n%s", pair[0].name, diff)
			}
			if got := gistOf(theirs); got != pair[0].want {
				k.Errorf("%s ends as %q, and the case is meant to show %q", pair[0].name, got, pair[0].want)
			}
		}
		k.run("audit", "verify").ok()
	})
}

// A jobRun is a case under one of the two controllers.
type jobRun struct {
	*kube
	jobCase
	ctl ctl
	uid string
}

func (r jobRun) manifest(change string) string {
	pod := r.kube.script(r.name, corev1.RestartPolicyNever,
		"i=$JOB_COMPLETION_INDEX; trap 'exit 143' TERM",
		"nth() { "+r.witness.call(numbered+"$JOB_UID")+"; }",
		"meet() { "+r.witness.call(meeting+"$1/$JOB_UID")+"; }",
		"hang() { sleep 1000 & wait; }",
		r.script)
	if r.onFailure {
		pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	}
	for _, variable := range [][3]string{
		{"JOB_UID", "labels", batchv1.ControllerUidLabel}, {"SHORT_UID", "labels", "controller-uid"},
		{"NAME", "labels", batchv1.JobNameLabel}, {"SHORT_NAME", "labels", "job-name"},
		{"INDEX_LABEL", "labels", batchv1.JobCompletionIndexAnnotation}, {"INDEX_NOTE", "annotations", batchv1.JobCompletionIndexAnnotation},
		{"FAILURES", "annotations", batchv1.JobIndexFailureCountAnnotation},
	} {
		from := &corev1.ObjectFieldSelector{FieldPath: fmt.Sprintf("metadata.%s['%s']", variable[1], variable[2])}
		main := &pod.Spec.Containers[0]
		main.Env = append(main.Env, corev1.EnvVar{Name: variable[0], ValueFrom: &corev1.EnvVarSource{FieldRef: from}})
	}
	pod.Spec.AutomountServiceAccountToken, pod.Spec.TerminationGracePeriodSeconds = new(false), new(int64(60))
	job := batchv1.Job{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: metav1.ObjectMeta{Name: r.name}}
	job.Spec.Template.Spec = pod.Spec
	for _, spec := range []string{r.spec, change} {
		testbed.Must(r, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &job.Spec))
	}
	// The API server would take an empty status for a condition's own.
	return strings.ReplaceAll(encode(r, job), `"status": ""`, `"status": null`)
}

func (r *jobRun) create() {
	applied := r.ctl(r.manifest(""), "apply", "-f", "-")
	switch r.want {
	case "refused":
		applied.exits(1, "spec.")
	case "gone":
		applied.ok()
	default:
		applied.ok()
		if r.act != nil {
			r.uid = string(r.get().UID)
		}
	}
}

func (r jobRun) get() batchv1.Job {
	return decode[batchv1.Job](r, r.ctl("", "get", "job", r.name, "-o", "json").ok())
}

func (r jobRun) change(spec string) { r.ctl(r.manifest(spec), "apply", "-f", "-").ok() }

func (r jobRun) awaitFirstPod() (selector string) {
	r.witness.await(numbered+r.uid, 1)
	return batchv1.ControllerUidLabel + "=" + r.uid
}

func (r jobRun) deleteItsPod() {
	r.ctl("", "delete", "pods", "-l", r.awaitFirstPod(), "--wait=false").ok()
}

func (r jobRun) drainItsNode() {
	r.run("drain", r.run("get", "pods", "-l", r.awaitFirstPod(), "-o", "jsonpath={.items[0].spec.nodeName}").ok(), "--force").ok()
}

func (r jobRun) suspendAndResume() {
	r.awaitFirstPod()
	r.change("suspend: true")
	r.resume()
}

func (r jobRun) resume() {
	until(r, func() error {
		if job := r.get(); gistOf(&job) != "+0 -0 Suspended:JobSuspended" || job.Status.Active+*job.Status.Terminating > 0 {
			return fmt.Errorf("%s is not at rest: %s", r.name, encode(r, job.Status))
		}
		return nil
	})
	r.change("suspend: false")
}

var podInMessage = regexp.MustCompile(`default/\S+`)

// awaitEnd gives the Job without what must differ: times, the names of pods, and the template's defaults. It is nil once the Job is gone.
func (r jobRun) awaitEnd() (job *batchv1.Job) {
	untilWithin(r, 4*testbed.Timeout, func() error {
		got := r.ctl("", "get", "job", r.name, "-o", "json")
		job = nil
		if got.code != 0 && strings.Contains(got.stderr, "not found") {
			return nil
		}
		job = decode[*batchv1.Job](r, got.ok())
		if gist := gistOf(job); r.want == "gone" || !strings.Contains(gist, " Complete:") && !strings.Contains(gist, " Failed:") {
			return fmt.Errorf("%s has not ended: %s", r.name, encode(r, job.Status))
		}
		return nil
	})
	if job == nil {
		return nil
	}
	job.ObjectMeta, job.Spec.Template, job.Spec.Selector = metav1.ObjectMeta{}, corev1.PodTemplateSpec{}, nil
	job.Spec.ManualSelector = cmp.Or(job.Spec.ManualSelector, new(false))
	for _, moment := range []*metav1.Time{job.Status.StartTime, job.Status.CompletionTime} {
		if moment != nil {
			*moment = metav1.Unix(1, 0)
		}
	}
	for i, c := range job.Status.Conditions {
		job.Status.Conditions[i] = batchv1.JobCondition{
			Type: c.Type, Status: c.Status, Reason: c.Reason, Message: podInMessage.ReplaceAllString(c.Message, "POD"),
		}
	}
	return job
}

func gistOf(job *batchv1.Job) string {
	if job == nil {
		return "gone"
	}
	status := job.Status
	words := []string{fmt.Sprintf("+%d -%d", status.Succeeded, status.Failed), status.CompletedIndexes}
	if status.FailedIndexes != nil {
		words = append(words, "failed:"+*status.FailedIndexes)
	}
	for _, c := range status.Conditions {
		if c.Type != batchv1.JobFailureTarget && c.Type != batchv1.JobSuccessCriteriaMet {
			words = append(words, fmt.Sprint(c.Type, ":", c.Reason))
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}
