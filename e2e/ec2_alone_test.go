//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

// awaitPowerOff waits until an instance has shut itself down, and is in that state.
func (a *account) awaitPowerOff(id string, state ec2test.State) {
	a.Helper()
	testbed.Eventually(a, id+" is "+string(state), func() bool { return a.cloud.Instance(id).State == state })
	equal(a, "why "+id+" is "+string(state), a.cloud.Instance(id).StateReason, "Client.InstanceInitiatedShutdown")
}

// startLoneJob starts a job with an artifact, and gives its instance. finish has it end after its controller has been killed.
func (a *account) startLoneJob(annotations ...string) (id string, finish func()) {
	a.Helper()
	pod := a.script("job", corev1.RestartPolicyNever, "echo before", a.witness.call("job"), "echo after", "echo 42 > /answer", "exit 7")
	id, release := a.startHeld(annotated(pod, append(annotations, "artifacts", "/answer")...))
	return id, func() {
		a.controller.kill()
		release()
	}
}

// wantKeptResult requires all that the job of startLoneJob has made, from its one run.
func (a *account) wantKeptResult(output string) {
	a.Helper()
	status := a.awaitStage("job", commands.StageFinished).Status
	if len(status.ContainerStatuses) == 0 || status.ContainerStatuses[0].State.Terminated == nil {
		a.Fatalf("the job has no exit code: %s", encode(a, status))
	}
	equal(a, "the exit code", status.ContainerStatuses[0].State.Terminated.ExitCode, 7)
	equal(a, "the reason", status.Reason, "")
	a.awaitEmpty(1)
	equal(a, "the output", a.run("logs", "job").ok(), output)
	a.run("artifacts", "get", "job", "-o", "saved").ok()
	answer, err := os.ReadFile(filepath.Join(a.home, "saved/answer"))
	testbed.Must(a, err)
	equal(a, "the artifact", string(answer), "42\n")
	equal(a, "the runs", a.witness.count("job"), 1)
	a.run("audit", "verify", "--files").ok()
}

// distrustInstances has the controller refuse every identity document.
func (a *account) distrustInstances() {
	a.config.EC2.IdentityCertificate = a.write("other.pem", string(ec2test.New().IdentityCertificate()))
}

func TestEC2ACellThatCannotJoinStopsItself(t *testing.T) {
	inAccount(t, func(a *account) {
		a.distrustInstances()
		a.config.Deadlines.Boot.Duration = 10 * time.Second
		a.config.WarmPools, a.config.Limits.MaxCells = []config.WarmPool{{Count: 1}}, 1
		a.Cleanup(a.cloud.Deny("ec2:TerminateInstances"))
		a.up()
		id := a.awaitInstance(1).ID
		a.awaitConsole(id, agentRuns)
		a.controller.kill()
		a.awaitPowerOff(id, ec2test.Stopped)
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
		a.awaitPowerOff(id, ec2test.Stopped)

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

		for _, id := range []string{idle, finished, a.awaitInstance(4).ID} {
			a.awaitPowerOff(id, ec2test.Stopped)
		}
		equal(a, "the times that the deadline stopped its pod", a.witness.count("bounded-ends"), 1)

		a.config.WarmPools = nil
		a.up()
		endless.wantUndisturbed()
		a.wantRanOnce("finished")
		equal(a, "bounded's reason", a.awaitStage("bounded", commands.StageFinished).Status.Reason, "DeadlineExceeded")
		equal(a, "bounded's runs", a.witness.count("bounded"), 1)
		a.awaitEmpty(4)
		equal(a, "the idle cell's boots", a.cloud.Instance(idle).Boots, 1)
	})
}

func TestEC2AStoppedCellHandsItsResultOverThoughTheControllerIsKilled(t *testing.T) {
	for _, moment := range []string{"before", "after"} {
		t.Run(moment+"-StartInstances", func(t *testing.T) {
			inAccount(t, func(a *account) {
				a.config.EC2.AloneFor.Duration = 5 * time.Second
				a.up()
				id, finish := a.startLoneJob()
				finish()
				a.awaitPowerOff(id, ec2test.Stopped)
				thaw := a.cloud.FreezeListings()
				killed := a.upToBeKilledAt(moment, "StartInstances")
				testbed.Eventually(a, "the controller has been killed", killed)
				a.up()
				a.awaitStage("job", commands.StageFinished)
				thaw()
				a.wantKeptResult("before\nafter\n")
			})
		})
	}
}

func TestEC2ACellWhoseAgentBreaksKeepsItsResultWithoutACopyOfItsFiles(t *testing.T) {
	inAccount(t, func(a *account) {
		a.up()
		pod := a.script("job", corev1.RestartPolicyNever, "echo before", a.witness.call("job"), "echo after", "echo 42 > /answer",
			"head -c 4000000 /dev/urandom > /large", "exit 7")
		id, release := a.startHeld(annotated(pod, "artifacts", "/answer /large"))
		a.controller.kill()
		release()
		a.awaitConsole(id, "the pod's result is kept")
		if said, err := a.machines.Exec(id, "test $(stat -c %s /var/lib/cellactor/journal) -lt 100000"); err != nil {
			a.Errorf("the journal has a copy of the files: %s: %v", said, err)
		}
		// This is the shutdown that a broken agent would no longer put off.
		equal(a, "a shutdown is scheduled", a.machines.FireShutdown(id), true)
		a.awaitPowerOff(id, ec2test.Stopped)
		a.up()
		a.wantKeptResult("before\nafter\n")
		large, err := os.Stat(filepath.Join(a.home, "saved/large"))
		testbed.Must(a, err)
		equal(a, "the large artifact's size", large.Size(), 4000000)
	})
}

func TestEC2ARestoredControllerCollectsAKeptResult(t *testing.T) {
	inAccount(t, func(a *account) {
		a.config.EC2.AloneFor.Duration = 5 * time.Second
		a.up()
		id, finish := a.startLoneJob()
		until(a, func() error {
			if history := eventsIn(a.log("pod/job")...); !slices.Contains(history, "StepCompleted-start") {
				return fmt.Errorf("the dispatch is not over: %v", history)
			}
			return nil
		})
		// A backup has no output, so what the first controller has got is lost with it.
		testbed.Eventually(a, "the controller has the first line", func() bool { return a.run("logs", "job").ok() == "before\n" })
		loseAndRestore := a.backUp()
		finish()
		a.awaitPowerOff(id, ec2test.Stopped)
		loseAndRestore()
		a.up()
		a.run("resume").ok("may have kept its pod's result")
		a.wantKeptResult("after\n")
	})
}

func TestEC2ASpotCellLeavesItsResultInS3(t *testing.T) {
	inAccount(t, func(a *account) {
		a.config.Files.S3 = a.startBucket()
		a.machines.ShareLoopback(strings.TrimPrefix(a.config.Files.S3.Endpoint, "http://"))
		a.config.EC2.AloneFor.Duration = 5 * time.Second
		a.up()
		id, finish := a.startLoneJob("launch-type", "spot")
		until(a, func() error {
			_, err := a.machines.Exec(id, "test -e /var/lib/cellactor/deposit.json")
			return err
		})
		finish()
		a.awaitPowerOff(id, ec2test.Terminated)
		a.cloud.Hide(id)
		a.up()
		a.awaitPhase("job", corev1.PodFailed)
		a.cloud.Reveal()
		a.wantKeptResult("before\nafter\n")
	})
}

func TestEC2ASpotCellWithoutS3WaitsForTheController(t *testing.T) {
	inAccount(t, func(a *account) {
		a.config.EC2.AloneFor.Duration = 5 * time.Second
		a.up()
		id, finish := a.startLoneJob("launch-type", "spot")
		finish()
		// With its backoff, that is well after the time at which another cell would have powered off.
		testbed.Eventually(a, "the cell has waited", func() bool {
			return strings.Count(a.machines.Console(id), "waits for the controller") >= 5
		})
		equal(a, "the instance's state", a.cloud.Instance(id).State, ec2test.Running)
		a.up()
		a.wantKeptResult("before\nafter\n")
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
