//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestAHostsAgentRestartsUnderItsPod(t *testing.T) {
	onRack(t, func(r *rack) {
		r.config.Health = config.Default().Health
		r.up()
		h := r.join("box")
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
		shim, shell := h.shim().PID, h.shellOf("began")

		// The first restart finds the container printing, and the second finds it gone.
		h.agent.kill()
		h.start()
		h.background(program(), "logs", "-f", "job").awaitOutput("\n100\n")
		h.agent.kill()
		goOn()
		h.witness.await("printed", 1)
		end()
		h.awaitGone(shell)
		equal(t, "the phase while no agent runs", h.pod("job").Status.Phase, corev1.PodRunning)
		h.start()

		after := h.awaitStage("job", commands.StageFinished).Status.ContainerStatuses[0]
		equal(t, "the container", after.ContainerID, before.ContainerID)
		equal(t, "the exit code", after.State.Terminated.ExitCode, 7)
		equal(t, "the starts", h.witness.count("began"), 1)
		equal(t, "the keeper", h.shim().PID, shim)
		var want strings.Builder
		for i := range lines {
			fmt.Fprintln(&want, i+1)
		}
		if got := r.run("logs", "job").ok(); got != want.String() {
			t.Errorf("the output has %d bytes, and is not the %d that were printed", len(got), want.Len())
		}
	})
}

func TestADeadShimIsReplacedAndLeavesNothingOfItsPods(t *testing.T) {
	onRack(t, func(r *rack) {
		r.up()
		h := r.join("box", "--slots", "2")
		shells := map[string]int{}
		for _, name := range []string{"one", "two"} {
			r.apply(r.script(name, corev1.RestartPolicyNever, r.witness.call(name), "while :; do sleep 1; done"))
			r.witness.await(name, 1)
			r.awaitPhase(name, corev1.PodRunning)
			shells[name] = r.shellOf(name)
		}
		if len(h.remains()) == 0 {
			t.Error("the check for remains sees nothing of running pods")
		}
		shim := h.shim().PID
		testbed.Must(t, syscall.Kill(shim, syscall.SIGKILL))
		for name, shell := range shells {
			r.awaitGone(shell)
			equal(t, name+"'s phase", r.awaitStage(name, commands.StageFinished).Status.Phase, corev1.PodFailed)
			equal(t, name+"'s starts", r.witness.count(name), 1)
		}
		r.runJob("after")
		equal(t, "what is left", strings.Join(h.remains(), " "), "")
		if h.shim().PID == shim {
			t.Error("there is no new keeper")
		}
	})
}

func TestAServiceRunsAgainAfterItsHostsReboot(t *testing.T) {
	onRack(t, func(r *rack) {
		r.up()
		h := r.join("box")
		web := r.startCounter("web")
		h.agent.kill()
		testbed.Must(t, syscall.Kill(h.shim().PID, syscall.SIGKILL))
		h.start()
		r.awaitGone(web.pid)
		r.witness.await("web", 2)
		r.wantNoEvent("pod/web", "PodFinished")
	})
}

func TestOnlyADeletionStopsAHostsPods(t *testing.T) {
	onRack(t, func(r *rack) {
		r.up()
		h := r.join("box")
		web := r.startCounter("web")

		r.controller.kill()
		testbed.Must(t, os.Rename(r.data.Store(), r.data.Store()+".kept"))
		testbed.Must(t, os.RemoveAll(r.data.Seen()))
		r.up()
		h.agent.awaitOutput("the controller does not know this host")
		h.agent.kill()
		h.runAgent("--token", r.token()).exits(1, "a log that the controller no longer has", "--leave")
		r.controller.kill()
		testbed.Must(t, os.RemoveAll(r.data.Store()))
		testbed.Must(t, os.Rename(r.data.Store()+".kept", r.data.Store()))
		h.start("--slots", "3")
		r.up()
		r.awaitNode("box", "described anew", func(node *corev1.Node) bool { return node.Annotations["cellactor/slots"] == "3" })
		equal(t, "the pod's process", r.shellOf("web"), web.pid)

		// A node that is deleted while its agent is away is left at the next start.
		h.agent.kill()
		r.run("delete", "node", "box").ok()
		h.start("--token", r.token(), "--name", "box")
		r.awaitGone(web.pid)
		r.witness.await("web", 2)

		r.controller.kill()
		r.run("down").ok("no pod or cell is left")
		equal(t, "the pod's process after a down with no controller", r.shellOf("web"), 0)
	})
}

func TestAHostKeepsOnlyAnAddressThatWorks(t *testing.T) {
	onRack(t, func(r *rack) {
		r.up()
		h := r.join("box")
		h.agent.kill()
		h.start("--url", rackAddress(1)+":4300")
		h.agent.awaitOutput("cannot reach the controller")
		h.agent.kill()
		h.start()
		r.runJob("after-the-mistake")

		h.agent.kill()
		r.controller.kill()
		h.start("--url", rackAddress(1)+":4301")
		r.site.up("--config", r.write("config.json", encode(r, r.config)), "--listen", "0.0.0.0:4301")
		h.agent.awaitOutput("new address is saved")
		h.agent.kill()
		h.start()
		r.runJob("after-the-move")
	})
}
