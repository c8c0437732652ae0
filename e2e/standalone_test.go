//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/cell/cgroup"
	"github.com/cellactor/cellactor/internal/controller/controllertest"
	"github.com/cellactor/cellactor/internal/keys"
	"github.com/cellactor/cellactor/internal/testbed"
)

// A host is a site whose one node is a standalone agent. Its controller runs in
// the test's process, and may buy nothing.
type host struct {
	*site
	dir   string
	agent *process
}

func onHost(t *testing.T, test func(*host)) {
	t.Helper()
	onSite(t, func(s *site) {
		testbed.NeedRoot(t)
		options := controllertest.Options(t)
		options.Dir, options.Config.Limits.MaxCells = s.data, 0
		controllertest.Run(t, options)
		secret, err := keys.Join(s.data.JoinKey())
		testbed.Must(t, err)
		token, err := secret.Token(events.Machine{ID: "host", Launch: "l", Provider: "fake", Shape: events.Shape{InstanceType: "fake.small"}})
		testbed.Must(t, err)

		h := &host{site: s, dir: filepath.Join(s.home, "host")}
		testbed.Must(t, os.Mkdir(h.dir, 0o700))
		s.write("host/agent.json", encode(t, uplink.Settings{
			Node: "host", Token: token, URLFile: s.data.URL(), Heartbeat: options.Config.Health.Heartbeat,
			Capacity: corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi")},
		}))
		h.startAgent()
		defer h.shutDown()
		test(h)
	})
}

func (h *host) startAgent() {
	h.Helper()
	h.agent = h.background(program(), "agent", "--standalone", "--cell-dir", h.dir)
	h.agent.awaitOutput("the agent is running")
}

type keeperRecord struct {
	PID    int
	Cgroup cgroup.Group
}

func (h *host) keeper() keeperRecord {
	h.Helper()
	text, err := os.ReadFile(filepath.Join(h.dir, "keeper", "keeper.json"))
	testbed.Must(h, err)
	return decode[keeperRecord](h, string(text))
}

// shutDown also requires that a keeper which is told to end leaves nothing.
func (h *host) shutDown() {
	h.agent.kill()
	if h.Failed() {
		said, _ := os.ReadFile(filepath.Join(h.dir, "keeper", "keeper.log"))
		h.Logf("the agent said:\n%s\nthe keeper said:\n%s\n%s", &h.agent.stderr, said, h.run("audit", "log"))
	}
	keeper := h.keeper()
	testbed.Must(h, syscall.Kill(keeper.PID, syscall.SIGTERM))
	h.awaitGone(keeper.PID)
	left := glob(h.dir, "pods", "*")
	for _, dir := range keeper.Cgroup.Dirs {
		left = append(left, glob(dir)...)
	}
	equal(h, "what the keeper left", strings.Join(left, " "), "")
}

func (h *host) awaitGone(pid int) {
	h.Helper()
	testbed.Eventually(h, fmt.Sprintf("process %d is gone", pid), func() bool { return !slices.Contains(processes(), pid) })
}

func TestAStandaloneAgentRestartsUnderItsPod(t *testing.T) {
	onHost(t, func(h *host) {
		const lines = 200_000
		goOn, end := h.witness.hold("half"), h.witness.hold("printed")
		h.apply(h.script("job", corev1.RestartPolicyNever,
			h.witness.call("began"),
			"i=0; ("+h.witness.call("half")+"; touch /tmp/go) &",
			"until [ -e /tmp/go ]; do i=$((i+1)); echo $i; sleep 0.01; done",
			fmt.Sprintf("seq $((i+1)) %d", lines), h.witness.call("printed"), "exit 7",
		))
		before := h.awaitPhase("job", corev1.PodRunning).Status.ContainerStatuses[0]
		h.background(program(), "logs", "-f", "job").awaitOutput("\n10\n")
		keeper, shell := h.keeper().PID, h.shellOf("began")

		// The first restart finds the container printing, and the second finds it gone.
		h.agent.kill()
		h.startAgent()
		h.background(program(), "logs", "-f", "job").awaitOutput("\n100\n")
		h.agent.kill()
		goOn()
		h.witness.await("printed", 1)
		end()
		h.awaitGone(shell)
		equal(t, "the phase while no agent runs", h.pod("job").Status.Phase, corev1.PodRunning)
		h.startAgent()

		after := h.awaitStage("job", commands.StageFinished).Status.ContainerStatuses[0]
		equal(t, "the container", after.ContainerID, before.ContainerID)
		equal(t, "the exit code", after.State.Terminated.ExitCode, 7)
		equal(t, "the starts", h.witness.count("began"), 1)
		equal(t, "the keeper", h.keeper().PID, keeper)
		var want strings.Builder
		for i := range lines {
			fmt.Fprintln(&want, i+1)
		}
		if got := h.run("logs", "job").ok(); got != want.String() {
			t.Errorf("the output has %d bytes, and is not the %d that were printed", len(got), want.Len())
		}
	})
}

func TestADeadKeeperIsReplacedAndItsContainersEnd(t *testing.T) {
	onHost(t, func(h *host) {
		h.apply(h.script("job", corev1.RestartPolicyNever, h.witness.call("began"), "while :; do sleep 1; done"))
		h.awaitPhase("job", corev1.PodRunning)
		h.witness.await("began", 1)
		keeper, shell := h.keeper().PID, h.shellOf("began")
		testbed.Must(t, syscall.Kill(keeper, syscall.SIGKILL))
		h.awaitGone(shell)
		h.awaitPhase("job", corev1.PodFailed)
		equal(t, "the starts", h.witness.count("began"), 1)
		if h.keeper().PID == keeper {
			t.Error("there is no new keeper")
		}
	})
}
