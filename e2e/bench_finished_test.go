//go:build e2e && linux

package e2e

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// BenchmarkScaleOfFinishedPods runs jobs to their end on fake cells, and leaves them listed.
func BenchmarkScaleOfFinishedPods(b *testing.B) {
	const atOnce = 500
	pods, d := *benchPods, newDriver(b, cold)
	d.pod = func(name string) *corev1.Pod {
		job := benchPod(name)
		job.Labels = map[string]string{"batch": "nightly"}
		job.Spec.Containers[0].Command = []string{"echo", "hello"}
		return job
	}
	finished := make(chan string, mostPods)
	_, err := d.conns[0].Subscribe(commands.StatePrefix+"pod.>", func(msg *nats.Msg) {
		if bytes.Contains(msg.Data, []byte(`"stage":"`+commands.StageFinished)) {
			finished <- msg.Subject
		}
	})
	testbed.Must(b, err)
	for first := 0; first < pods; first += atOnce {
		count := min(atOnce, pods-first)
		together(b, count, func(client, i int) error { return d.create(client, fmt.Sprint("job-", first+i)) })
		receive(b, finished, count)
		receive(b, d.running(), len(d.running()))
	}
	board := newScoreboard(b, fmt.Sprint(pods, " finished pods"), "")
	board.state("peak MiB while they run", mebibytesOf(peakResident, d.pids()...), untargeted)
	d.watchIdle(b)
	board.state("resident MiB once idle", mebibytesOf(resident, d.pids()...), untargeted)
	listings := inTurn(*benchRounds, func(int) { d.run("get", "pods").ok("Completed") })
	board.state("cellactor get pods, all of them: ms", median(listings), untargeted)
	d.pod = benchPod
	seconds, mebibytes := d.timeRestarts(b)
	board.state("from kill -9 to a create's reply: s", median(seconds), untargeted)
	board.state("peak MiB after that", median(mebibytes), untargeted)
}
