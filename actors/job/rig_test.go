package job

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

var key = events.JobKey("default", "sweep")

// manifestOf puts some of a spec over the defaults. The Job is Indexed unless the spec says otherwise.
func manifestOf(t testing.TB, spec string) *batchv1.Job {
	job := &batchv1.Job{}
	job.Namespace, job.Name = key.Namespace, key.Name
	for _, text := range []string{
		`{parallelism: 1, completions: 1, backoffLimit: 6, completionMode: Indexed, suspend: false, podReplacementPolicy: TerminatingOrFailed,
		  template: {spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}}`,
		"{" + spec + "}",
	} {
		if err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", " ")), &job.Spec); err != nil {
			t.Fatal(err)
		}
	}
	return job
}

// A rig plays the pods of a Job.
type rig struct {
	*rulestest.Driver[State]
	t    testing.TB
	spec string
}

func newRig(t testing.TB) *rig { return &rig{Driver: rulestest.NewDriver(t, Rules{}, key), t: t} }

func start(t testing.TB, spec string) *rig {
	r := newRig(t)
	r.spec = spec
	r.Do(protocol.ApplyJob{Job: manifestOf(t, spec), UID: "uid"})
	return r
}

func (r *rig) change(spec string) {
	r.t.Helper()
	job := manifestOf(r.t, r.spec)
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &job.Spec); err != nil {
		r.t.Fatal(err)
	}
	r.Do(protocol.ApplyJob{Job: job, UID: "other"})
}

// news is about the oldest pod of an index.
func (r *rig) news(index int32) protocol.PodNews {
	r.t.Helper()
	at := slices.IndexFunc(r.State.Tries, func(try *Try) bool { return try.Origin.Index == index })
	if at < 0 {
		r.t.Fatalf("the index %d has no pod: %s", index, r)
	}
	return protocol.PodNews{Job: key, Origin: r.State.Tries[at].Origin}
}

func (r *rig) exit(index, code int32) protocol.PodNews {
	r.t.Helper()
	news := r.news(index)
	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}
	status := corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: ended}}}
	if code == 0 {
		status.Phase = corev1.PodSucceeded
	}
	news.End = &protocol.PodEnd{Status: status, Dollars: 0.25}
	return news
}

func (r *rig) end(index, code int32) {
	r.t.Helper()
	r.Do(r.exit(index, code))
}

// cut ends a pod that was deleted before it had finished.
func (r *rig) cut(index, code int32) {
	r.t.Helper()
	news := r.exit(index, code)
	news.CutShort = true
	r.Do(news)
}

// String has the indexes of the pods, with a ! for those that are going, then the counts and the conditions.
func (r *rig) String() string {
	var pods []string
	for _, try := range r.State.Tries {
		pods = append(pods, fmt.Sprint(try.Origin.Index, map[bool]string{false: "!"}[try.Active()]))
	}
	status := r.State.Status()
	text := fmt.Sprintf("%v +%d -%d", pods, status.Succeeded, status.Failed)
	for _, c := range status.Conditions {
		text += fmt.Sprintf(" %s:%s", c.Type, c.Reason)
	}
	return text
}

func (r *rig) want(text string) {
	r.t.Helper()
	if r.String() != text {
		r.t.Fatalf("got  %s\nwant %s", r, text)
	}
}

func failedAs(reason string) string   { return " FailureTarget:" + reason + " Failed:" + reason }
func completeAs(reason string) string { return " SuccessCriteriaMet:" + reason + " Complete:" + reason }

var completed = completeAs("CompletionsReached")
