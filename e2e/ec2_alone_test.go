//go:build e2e && linux

package e2e

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

func (a *account) awaitSelfTermination(id string) {
	a.Helper()
	testbed.Eventually(a, id+" is terminated", func() bool { return a.cloud.Instance(id).State == ec2test.Terminated })
	equal(a, "why "+id+" ended", a.cloud.Instance(id).StateReason, "Client.InstanceInitiatedShutdown")
}

// distrustInstances has the controller refuse every identity document.
func (a *account) distrustInstances() {
	a.config.EC2.IdentityCertificate = a.write("other.pem", string(ec2test.New().IdentityCertificate()))
}

func TestEC2ACellThatCannotJoinTerminatesItself(t *testing.T) {
	inAccount(t, func(a *account) {
		a.distrustInstances()
		a.config.Deadlines.Boot.Duration = 10 * time.Second
		a.config.WarmPools, a.config.Limits.MaxCells = []config.WarmPool{{Count: 1}}, 1
		a.Cleanup(a.cloud.Deny("ec2:TerminateInstances"))
		a.up()
		id := a.awaitInstance(1).ID
		a.awaitConsole(id, agentRuns)
		a.controller.kill()
		a.awaitSelfTermination(id)
		a.awaitConsole(id, "has not joined within")
	})
}

func TestEC2ACellThatGetsNoAgentHasAShutdownScheduled(t *testing.T) {
	inAccount(t, func(a *account) {
		a.up()
		a.killAt("after", "RunInstances")
		a.background(program(), "apply", "-f", a.write("job.json", encode(a, a.job("job"))))
		id := a.awaitInstance(1).ID
		a.awaitConsole(id, "curl: ")
		equal(a, "a shutdown is scheduled", a.machines.FireShutdown(id), true)
		a.awaitSelfTermination(id)

		// Only the launch's repeat can tell its outcome, which a down would wait minutes for.
		a.up()
		a.wantRanOnce("job")
		a.awaitEmpty(2)
	})
}

func TestEC2WithoutAControllerOnlyBusyCellsLive(t *testing.T) {
	inAccount(t, func(a *account) {
		a.config.EC2.AloneFor.Duration = 5 * time.Second
		a.config.WarmPools = []config.WarmPool{{Count: 1}}
		a.up()
		endless := a.startCounter("endless")
		finished, release := a.startHeld(a.job("finished"))
		idle := a.awaitIdle(1)[0]
		bounded := annotated(a.script("bounded", corev1.RestartPolicyNever,
			"trap '"+a.witness.call("bounded-ends")+"; exit' TERM", a.witness.call("bounded"), "sleep 3600 & wait"), "instance-type", "c6a.large")
		bounded.Spec.ActiveDeadlineSeconds = new(int64(20))
		a.apply(bounded)
		a.witness.await("bounded", 1)
		a.controller.kill()
		release()

		a.awaitSelfTermination(idle)
		a.awaitSelfTermination(finished)
		a.awaitSelfTermination(a.awaitInstance(4).ID)
		equal(a, "the times that the deadline stopped its pod", a.witness.count("bounded-ends"), 1)

		a.config.WarmPools = nil
		a.up()
		endless.wantUndisturbed()
		for _, name := range []string{"finished", "bounded"} {
			equal(a, name+"'s phase", a.awaitStage(name, commands.StageFinished).Status.Phase, corev1.PodFailed)
			equal(a, name+"'s runs", a.witness.count(name), 1)
		}
		a.awaitEmpty(4)
	})
}

func TestEC2TheAgentRestartsUnderItsPod(t *testing.T) {
	inAccount(t, func(a *account) {
		a.up()
		web := a.startCounter("web")
		for i, script := range []string{"systemctl restart cellactor", "kill -KILL $(cat /run/ec2test/units/cellactor.service.pid)"} {
			if said, err := a.machines.Exec(web.node, script); err != nil {
				a.Fatalf("%s: %v: %s", script, err, said)
			}
			testbed.Eventually(a, "the agent runs again", func() bool { return strings.Count(a.machines.Console(web.node), agentRuns) == i+2 })
		}
		web.wantUndisturbed()
		a.awaitEmpty(1)
	})
}
