//go:build e2e && linux

package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
)

// startPolite starts a spot pod that answers TERM with 0, and gives its instance.
func (a *account) startPolite(name string, policy corev1.RestartPolicy, annotations ...string) string {
	a.Helper()
	pod := a.script(name, policy, "trap 'echo saved; exit 0' TERM", "echo working", a.witness.call(name), "sleep 3600 & wait")
	a.apply(annotated(pod, append(annotations, "launch-type", "spot")...))
	a.witness.await(name, 1)
	return a.awaitPhase(name, corev1.PodRunning).Spec.NodeName
}

func (a *account) wantInterrupted(name string, runs int) {
	a.Helper()
	status := a.awaitStage(name, commands.StageFinished).Status
	equal(a, "the phase", status.Phase, corev1.PodFailed)
	equal(a, "the reason", status.Reason, "SpotInterrupted")
	a.awaitEmpty(runs)
	equal(a, "the runs", a.witness.count(name), runs)
}

func TestEC2ASpotNoticeFailsAJobThatExitsWithZero(t *testing.T) {
	inAccount(t, func(a *account) {
		a.up()
		a.cloud.GiveSpotNotice(a.startPolite("job", corev1.RestartPolicyNever))
		a.wantInterrupted("job", 1)
		equal(a, "the output", a.run("logs", "job").ok(), "working\nsaved\n")
		a.run("describe", "pod", "job").ok("EC2 is taking the spot instance back")
	})
}

func TestEC2AReclaimWithoutNoticeFailsAJob(t *testing.T) {
	inAccount(t, func(a *account) {
		a.up()
		a.cloud.Reclaim(a.startPolite("job", corev1.RestartPolicyNever, "cloud-route", cloudRoute))
		a.wantInterrupted("job", 1)
	})
}

func TestEC2AnInterruptedJobRunsAgainOnceItsInstanceIsGone(t *testing.T) {
	inAccount(t, func(a *account) {
		a.cloud.SetShutdownTime(2 * time.Second)
		a.up()
		a.cloud.GiveSpotNotice(a.startPolite("job", corev1.RestartPolicyNever, "retry-on-interruption", "1"))
		a.witness.await("job", 2)
		a.wantOneAfterTheOther()
		a.cloud.Reclaim(a.instanceOf("job").ID)
		a.wantInterrupted("job", 2)
	})
}

func TestEC2AnInterruptedServiceMovesWithItsRoute(t *testing.T) {
	inAccount(t, func(a *account) {
		a.up()
		a.cloud.GiveSpotNotice(a.startPolite("web", corev1.RestartPolicyAlways, "cloud-route", cloudRoute))
		a.witness.await("web", 2)
		second := a.awaitInstance(2).ID
		equal(a, "the node", a.awaitPhase("web", corev1.PodRunning).Spec.NodeName, second)
		equal(a, "routes", len(a.cloud.Routes()), 2)
		for _, route := range a.cloud.Routes() {
			equal(a, "the target in "+route.Table, route.InstanceID, second)
		}
		equal(a, "the first run's output", a.run("logs", "web", "--previous").ok(), "working\nsaved\n")
		a.run("delete", "pod", "web").ok()
		a.awaitEmpty(2)
	})
}
