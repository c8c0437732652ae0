//go:build e2e && linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestKubeDeletingABatchStartsNoneOfIt(t *testing.T) {
	const cells, waiting = 3, 60
	for name, flags := range map[string][]string{"gracefully": nil, "by force": {"--force"}} {
		t.Run(name, func(t *testing.T) {
			onKube(t, func(k *kube) {
				k.up("--config", k.write("config.yaml", fmt.Sprintf("{provider: fake, limits: {maxCells: %d}}", cells)))
				k.startNode("--no-taint")
				// submit adds pods that run until they are deleted, and waits until all are in a stage.
				submit := func(prefix, batch string, count int, stage commands.Stage) {
					var manifests []string
					for i := range count {
						pod := k.script(fmt.Sprintf("%s-%02d", prefix, i), corev1.RestartPolicyNever, "sleep 1000")
						pod.Labels = map[string]string{"batch": batch}
						manifests = append(manifests, encode(k, pod))
					}
					k.submit(strings.Join(manifests, "\n"))
					testbed.Eventually(k, prefix+" is "+string(stage), func() bool {
						return count == len(slices.DeleteFunc(k.pods(), func(pod corev1.Pod) bool {
							return !strings.HasPrefix(pod.Name, prefix) || client.PodStage(&pod) != stage
						}))
					})
				}
				// kubectl deletes in order of name, so the pods that have the cells go first.
				submit("early", "7", cells, commands.StageRunning)
				submit("late", "7", waiting, commands.StageWaiting)
				submit("other", "8", 1, commands.StageWaiting)
				before := len(k.log())

				k.kubectl(append([]string{"delete", "pods", "-l", "batch=7"}, flags...)...).ok()
				k.awaitStatus("other-00", corev1.PodRunning)
				testbed.Eventually(k, "the batch is gone", func() bool { return len(k.pods()) == 1 })

				var placed []string
				bought := 0
				for _, commit := range k.log()[before:] {
					for _, event := range commit.Events {
						switch event := event.(type) {
						case events.NodeChosen:
							placed = append(placed, commit.Name)
						case events.LaunchRequested:
							bought += event.Count
						}
					}
				}
				equal(k, "the pods that got a cell", strings.Join(placed, " "), "other-00")
				equal(k, "the cells that were bought", bought, 1)
				k.kubectl("delete", "pod", "other-00").ok()
				k.awaitNothingLeft()
			})
		})
	}
}
