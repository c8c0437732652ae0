//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

var benchCompletions = flag.Int("bench.completions", 100_000, "the size of the large Job")

// benchJob has pods that end at once.
func benchJob(name string, completions, atOnce int32) *batchv1.Job {
	pod := benchPod(name).Spec
	pod.Containers[0].Command = []string{"exit", "0"}
	return &batchv1.Job{
		TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: batchv1.JobSpec{
			CompletionMode: new(batchv1.IndexedCompletion), Completions: &completions, Parallelism: &atOnce,
			Template: corev1.PodTemplateSpec{Spec: pod},
		},
	}
}

const jobPods, jobPodsAtOnce = 5000, 500

// jobRate times each side through its CLI, from the apply until the Job is Complete.
func jobRate(s *site, cli func(args ...string) result) float64 {
	manifest, began := s.write("job.json", encode(s, benchJob("sweep", jobPods, jobPodsAtOnce))), time.Now()
	cli("apply", "-f", manifest).ok()
	for cli("wait", "--for=condition=Complete", "job/sweep", "--timeout=1m").code != 0 {
		if time.Since(began) > 10*time.Minute {
			s.Fatal("the Job has not become Complete")
		}
	}
	return jobPods / time.Since(began).Seconds()
}

// BenchmarkScaleOfAJob runs one large Indexed Job on fake cells, and shows the rate and the memory for each tenth of it.
func BenchmarkScaleOfAJob(b *testing.B) {
	const atOnce, parts = 200, 10
	s, completions := newBareSite(b), int32(*benchCompletions)
	b.Cleanup(func() { s.controller.kill() })
	s.up("--config", s.write("config.yaml", cold))
	conn := s.connect()
	states, err := conn.SubscribeSync(commands.StateSubject(events.JobKey(commands.DefaultNamespace, "large")))
	testbed.Must(b, err)

	s.pipe(encode(b, benchJob("large", completions, atOnce)), "apply", "-f", "-").ok()
	board, pid := newScoreboard(b, fmt.Sprint("a Job of ", completions), ""), s.controller.command.Process.Pid
	var state commands.JobState
	for part := int32(1); part <= parts; part++ {
		began, before := time.Now(), state.Succeeded
		for state.Succeeded < completions/parts*part {
			message, err := states.NextMsg(testbed.Timeout)
			testbed.Must(b, err)
			testbed.Must(b, json.Unmarshal(message.Data, &state))
		}
		rate := float64(state.Succeeded-before) / time.Since(began).Seconds()
		board.state(fmt.Sprintf("up to %d: pods a second", state.Succeeded), rate, untargeted)
		board.state(fmt.Sprintf("at %d: resident MiB", state.Succeeded), mebibytesOf(resident, pid), untargeted)
	}
	s.run("wait", "--for=condition=Complete", "job/large").ok()
	equal(b, "failed pods", state.Failed, 0)
}
