//go:build e2e && linux

package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const hogMiB = 32

// startHog starts a job that once had hogMiB of memory, and sits out little silence.
func (s *site) startHog() (node string) {
	s.Helper()
	hog := s.script("hog", corev1.RestartPolicyNever, "dd if=/dev/zero of=/dev/null count=1 bs="+strconv.Itoa(hogMiB<<20),
		s.witness.call("hog"), "sleep 3600")
	node, release := s.startHeld(annotated(hog, "healthcheck-healthy-timeout", "12"))
	release()
	return node
}

// wantLastSigns requires them of the deleted pod and of its node, and gives the pod's description.
func (s *site) wantLastSigns(node string, texts ...string) (description string) {
	s.Helper()
	s.awaitStage("hog", commands.StageFinished)
	s.run("delete", "pod", "hog").ok()
	for _, object := range []string{"node/" + node, "pod/hog"} {
		description = s.run("describe", object).ok(append(texts, "Lost Cell:", "the agent is running")...)
		if !regexp.MustCompile(`Last Heartbeat: +\w+, \d`).MatchString(description) {
			s.Errorf("no heartbeat in:\n%s", description)
		}
	}
	if log := s.run("audit", "log", "-o", "jsonl").ok("lastSigns"); strings.Contains(log, "the agent is running") {
		s.Error("the agent's log is in the event log")
	}
	return description
}

func (s *site) wantPeakOfHog(description string) {
	s.Helper()
	if !cgroup.Find().Memory {
		return
	}
	_, text, _ := strings.Cut(description, "Peak Memory:")
	if peak, _ := strconv.ParseFloat(strings.Fields(text)[0], 64); peak < hogMiB || peak > 8*hogMiB {
		s.Errorf("the peak is not near %d MiB in:\n%s", hogMiB, description)
	}
}

func TestALostCellLeavesItsLastSigns(t *testing.T) {
	for name, c := range map[string]struct {
		signal syscall.Signal
		texts  []string
	}{
		"killed":  {syscall.SIGKILL, []string{"MachineGone", "its agent ended with signal: killed"}},
		"crashed": {syscall.SIGABRT, []string{"MachineGone", "its agent ended with exit status 2", "SIGABRT: abort"}},
		"frozen":  {syscall.SIGSTOP, []string{"Silent: it was silent for"}},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.up()
				node := s.startHog()
				testbed.Must(s, s.agentOf(node).Signal(c.signal))
				s.wantPeakOfHog(s.wantLastSigns(node, c.texts...))
			})
		})
	}
}

func TestEC2ASilentCellLeavesItsLastSignsWithANewController(t *testing.T) {
	inAccount(t, func(a *account) {
		a.config.Health.UnknownAfter.Duration = 3 * time.Second
		a.up()
		node := a.startHog()
		signal := func(name string) {
			if said, err := a.machines.Exec(node, "kill -"+name+" $(cat /run/ec2test/units/cellactor.service.pid)"); err != nil {
				a.Fatalf("%v: %s", err, said)
			}
		}
		// A pod that comes back from Unknown shows that the new controller has had a heartbeat.
		signal("STOP")
		a.awaitPhase("hog", corev1.PodUnknown)
		a.controller.kill()
		a.up()
		signal("CONT")
		a.awaitPhase("hog", corev1.PodRunning)
		signal("STOP")
		a.wantPeakOfHog(a.wantLastSigns(node, "Silent: it was silent for", "the shim is running"))
		a.run("describe", "pod", "hog").ok("(on-demand in ", " an hour", "of cell time")
	})
}
