//go:build e2e && linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// These tests run with the default health settings. Where one sleeps, that is
// the length of the fault.

// wantMoved requires that the counter runs again, on a new cell and only there.
func (c counter) wantMoved(reason string) {
	s := c.site
	s.Helper()
	pod := c.awaitMove()
	equal(s, "the old container's command line", commandLine(c.pid), "")
	equal(s, "why the old cell ended", s.endOf(c.node), reason)
	equal(s, "restarts", pod.Status.ContainerStatuses[0].RestartCount, 1)
	s.witness.await(c.name, 2)
	s.run("delete", "pod", c.name).ok()
	equal(s, "the runs", s.witness.count(c.name), 2)
}

func (s *site) endOf(node string) (reason string) {
	s.Helper()
	for _, commit := range s.log("node/" + node) {
		for _, event := range commit.Events {
			if ending, ok := event.(events.NodeEnding); ok {
				return ending.Reason
			}
		}
	}
	return ""
}

// startHeld starts a job that stays in the middle of its command until released.
func (s *site) startHeld(job *corev1.Pod) (node string, release func()) {
	s.Helper()
	release = s.witness.hold(job.Name)
	s.apply(job)
	s.witness.await(job.Name, 1)
	return s.awaitPhase(job.Name, corev1.PodRunning).Spec.NodeName, release
}

func (s *site) wantNeverRunAgain(name string) {
	s.Helper()
	status := s.awaitStage(name, commands.StageFinished).Status
	equal(s, "the phase", status.Phase, corev1.PodFailed)
	equal(s, "the reason", status.Reason, "OutcomeUnknown")
	if !strings.Contains(status.Message, "the outcome is unknown") {
		s.Errorf("the message is %q", status.Message)
	}
	// A later job has been through all that a second attempt would have.
	s.runJob("later")
	s.awaitNoCells()
	equal(s, "the runs", s.witness.count(name), 1)
}

func TestAKilledAgentsPodMoves(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		web, bystander := s.startCounter("web"), s.startCounter("bystander")
		testbed.Must(s, s.agentOf(web.node).Kill())
		web.wantMoved("MachineGone")
		bystander.wantUndisturbed()
		s.awaitNoCells()
	})
}

func TestAKilledAgentsJobIsNotRunAgain(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		node, _ := s.startHeld(s.job("job"))
		testbed.Must(s, s.agentOf(node).Kill())
		s.wantNeverRunAgain("job")
	})
}

func TestAFrozenAgentsPodMovesButAJobWaits(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		jobNode, release := s.startHeld(s.job("job"))
		web := s.startCounter("web")
		thawJob := s.freeze(s.agentOf(jobNode))
		s.freeze(s.agentOf(web.node))
		equal(s, "the node while Unknown", s.awaitPhase("web", corev1.PodUnknown).Spec.NodeName, web.node)
		web.wantMoved("Silent")

		equal(s, "the job's phase", s.pod("job").Status.Phase, corev1.PodUnknown)
		release()
		thawJob()
		s.wantRanOnce("job")
		s.awaitNoCells()
	})
}

func TestAFrozenAgentsImpatientJobIsNotRunAgain(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		job := s.job("job")
		job.Annotations = map[string]string{"cellactor/healthcheck-healthy-timeout": "12"}
		node, _ := s.startHeld(job)
		s.freeze(s.agentOf(node))
		s.wantNeverRunAgain("job")
		equal(s, "why the cell ended", s.endOf(node), "Silent")
	})
}

func TestAShortFreezeLosesNothing(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		web := s.startCounter("web")
		thaw := s.freeze(s.agentOf(web.node))
		time.Sleep(15 * time.Second)
		s.awaitPhase("web", corev1.PodUnknown)
		thaw()
		web.wantUndisturbed()
		s.awaitNoCells()
	})
}

func TestAFrozenControllerEvictsNobody(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		// One agent has heartbeats waiting when the controller wakes. The other, as
		// on a laptop that slept, has none, and only a fresh grace period saves it.
		awake, asleep := s.startCounter("awake"), s.startCounter("asleep")
		thawAgent := s.freeze(s.agentOf(asleep.node))
		thawController := s.freeze(s.controller.command.Process)
		time.Sleep(config.Default().Health.LostAfter.Duration + 5*time.Second)
		thawController()
		s.runJob("later")
		thawAgent()

		s.wantNoEvent("pod/awake", "ContactLost")
		awake.wantUndisturbed()
		asleep.wantUndisturbed()
		s.awaitNoCells()
	})
}

func TestAWarmPoolServesAPodAndRefills(t *testing.T) {
	onSite(t, func(s *site) {
		s.up("--config", s.write("config.yaml", fmt.Sprintf("warmPools: [{count: 2, images: [%q]}]", s.busybox())))
		warm := s.awaitIdle(2)
		testbed.Eventually(s, "the image is in the cache", func() bool {
			return len(glob(s.data.Images(), "names", "*[0-9a-f]")) > 0
		})
		s.registry.Close()

		s.runJob("job")
		used := s.pod("job").Spec.NodeName
		if !slices.Contains(warm, used) {
			s.Errorf("the job ran on %s, not on one of %v", used, warm)
		}
		refilled := s.awaitIdle(2)
		kept := slices.DeleteFunc(warm, func(node string) bool { return !slices.Contains(refilled, node) })
		if len(kept) != 1 || kept[0] == used {
			s.Errorf("the pool is %v after %s was used, and has kept %v", refilled, used, kept)
		}
	})
}
