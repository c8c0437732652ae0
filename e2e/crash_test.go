//go:build e2e && linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// An event from each commit, of pod, launch or node, on the way to a job's end
// and on the way to a running pod's deletion.
var (
	jobStages = []string{
		"PodCreated", "LaunchRequested", "LaunchFilled", "NodeRegistered", "LaunchClosed", "NodeJoined", "ReadinessChanged",
		"NodeChosen", "SlotClaimed", "Bound", "StartAuthorized", "StepCompleted-start", "StatusReported",
		"PodFinished", "SlotReleased", "NodeEnding", "NodeTerminated", "Unbound",
	}
	deletionStages = []string{"DeletionRequested", "PodFinished", "SlotReleased", "NodeEnding", "NodeTerminated", "PodDeleted"}
)

func TestTheStagesCoverEveryCommit(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		s.runJob("job")
		s.startCounter("web").wantUndisturbed()
		stages := slices.Concat(jobStages, deletionStages)
		for _, commit := range s.log() {
			if names := eventsIn(commit); !slices.ContainsFunc(names, func(name string) bool { return slices.Contains(stages, name) }) {
				s.Errorf("no test kills the controller at a commit of %v", names)
			}
		}
	})
}

// crashUpon runs a command, kills the controller at an event and starts another.
// As a user would, it repeats the command only if that was not acknowledged.
func (s *site) crashUpon(event string, args ...string) {
	s.Helper()
	awaitCrash := s.upon(event, s.controller.kill)
	command := s.background(program(), args...)
	awaitCrash()
	s.up()
	if first := command.wait(); first.code != 0 {
		first.exits(1, "no controller answers")
		s.run(args...).ok()
	}
}

func TestControllerKilledDuringAJob(t *testing.T) {
	for _, stage := range jobStages {
		t.Run(stage, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.up()
				bystander := s.startCounter("bystander")
				s.crashUpon(stage, "apply", "-f", s.write("job.json", encode(s, s.job("job"))))
				s.wantRanOnce("job")
				s.wantReplayToMatch()
				bystander.wantUndisturbed()
				s.awaitNoCells()
				equal(s, "the job's runs in the end", s.witness.count("job"), 1)
			})
		})
	}
}

func TestControllerKilledDuringADeletion(t *testing.T) {
	for _, stage := range deletionStages {
		t.Run(stage, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.up()
				bystander, doomed := s.startCounter("bystander"), s.startCounter("doomed")
				s.crashUpon(stage, "delete", "pod", "doomed", "--grace-period", "60", "--wait=false", "--ignore-not-found")
				s.run("wait", "--for=delete", "pod/doomed", "--timeout", testbed.Timeout.String()).ok()
				doomed.wantWholeOutput()
				s.wantReplayToMatch()
				bystander.wantUndisturbed()
				s.awaitNoCells()
			})
		})
	}
}

func TestControllerKilledWhilePodsWaitForRoom(t *testing.T) {
	onSite(t, func(s *site) {
		config := s.write("config.yaml", "limits: {maxCells: 1}")
		s.up("--config", config)
		release := s.witness.hold("first")
		s.apply(s.job("first"))
		s.witness.await("first", 1)
		for _, name := range []string{"second", "third"} {
			s.apply(s.job(name))
			s.awaitPod(name, "waiting for room", func(pod *corev1.Pod) bool { return pod.Status.Reason == "MaxCells" })
		}
		s.controller.kill()
		s.up("--config", config)
		release()
		for _, name := range []string{"first", "second", "third"} {
			s.wantRanOnce(name)
		}
		s.awaitNoCells()
	})
}

func TestAJobEndsWhileTheControllerIsDead(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		release := s.witness.hold("job")
		s.apply(s.script("job", corev1.RestartPolicyNever, "echo before", s.witness.call("job"), "yes during | head -n 50000", "exit 7"))
		s.witness.await("job", 1)
		s.awaitPhase("job", corev1.PodRunning)
		follower := s.background(program(), "logs", "-f", "job")
		follower.awaitOutput("before\n")

		s.controller.kill()
		if s.shellOf("job") == 0 {
			s.Fatal("the job ended with the controller")
		}
		release()
		testbed.Eventually(s, "the job's process has ended", func() bool { return s.shellOf("job") == 0 })
		s.up()

		status := s.awaitStage("job", commands.StageFinished).Status
		equal(s, "the phase", status.Phase, corev1.PodFailed)
		equal(s, "the exit code", status.ContainerStatuses[0].State.Terminated.ExitCode, 7)
		equal(s, "the runs", s.witness.count("job"), 1)
		want := "before\n" + strings.Repeat("during\n", 50000)
		for reader, got := range map[string]string{"logs": s.run("logs", "job").ok(), "logs -f": follower.wait().ok()} {
			if got != want {
				s.Errorf("%s gave %d bytes that are not the %d written", reader, len(got), len(want))
			}
		}
		s.awaitNoCells()
	})
}
