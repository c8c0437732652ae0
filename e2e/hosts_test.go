//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider/local"
)

func onNode(name string, pod *corev1.Pod) *corev1.Pod {
	pod.Spec.NodeName = name
	return pod
}

func wantingEveryCPU(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{
		corev1.ResourceCPU: *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
	}
	return pod
}

// awaitUnplaced requires that a pod waits, and says something of why.
func (s *site) awaitUnplaced(name, says string) {
	s.Helper()
	s.awaitPod(name, "waiting with "+says, func(pod *corev1.Pod) bool { return strings.Contains(encode(s, pod.Status), says) })
	s.wantNoEvent("pod/"+name, "Bound")
}

func TestThreeHostsRunPodsAndADaemonSetAndSurviveAPartition(t *testing.T) {
	onRack(t, func(r *rack) {
		r.config.Health.UnknownAfter.Duration, r.config.Health.LostAfter.Duration = 4*time.Second, 7*time.Second
		r.up()
		wide := r.join("wide", "--slots", "2")
		r.join("b")
		r.join("c")

		r.run("label", "node", "wide", "b", "logs=yes").ok()
		r.applyDaemonSet("one", map[string]string{"logs": "yes"})
		r.awaitDaemons("one", "b", "wide")
		r.run("label", "node", "b", "logs-").ok()
		r.run("label", "node", "c", "logs=yes").ok()
		r.awaitDaemons("one", "c", "wide")

		// Two slots run two pods at once, but not two that each want the whole machine.
		release := r.witness.hold("big")
		r.apply(onNode("wide", wantingEveryCPU(r.job("big"))))
		r.witness.await("big", 1)
		r.apply(onNode("wide", r.job("small")))
		r.wantRanOnce("small")
		r.apply(onNode("wide", wantingEveryCPU(r.job("next"))))
		r.awaitUnplaced("next", "too little cpu")
		release()
		r.wantRanOnce("big")
		r.wantRanOnce("next")

		r.run("cordon", "b", "c").ok()
		web := r.startCounter("web")
		r.run("uncordon", "b", "c").ok()
		equal(t, "the only node that was open", web.node, "wide")
		if top := r.run("top", "nodes").ok("wide"); strings.Count(top, "Mi") != 3 {
			t.Errorf("top nodes says:\n%s", top)
		}

		testbed.Must(t, netlink.LinkSetDown(wide.cable))
		r.awaitPhase("web", corev1.PodUnknown)
		web.awaitMove()
		if !slices.Contains(processes(), web.pid) {
			t.Error("the host stopped its pod for a mere outage")
		}
		release = r.witness.hold("new")
		r.apply(onNode("wide", r.job("new")))
		testbed.Must(t, netlink.LinkSetUp(wide.cable))
		r.witness.await("new", 1)
		if slices.Contains(processes(), web.pid) {
			t.Error("the host took new work while the old copy ran")
		}
		release()
		r.wantRanOnce("new")
		r.awaitDaemons("one", "c", "wide")
	})
}

func TestAHostIsToldWhyItCannotJoin(t *testing.T) {
	onRack(t, func(r *rack) {
		r.up()
		used, fresh, lost := r.token(), r.token(), r.addHost()
		unreachable := lost.launch(lost.agentCommand("--token", fresh, "--url", rackAddress(1)+":4300"))
		r.addHost().start("--token", used, "--name", "first")

		wrong, err := keys.ParseJoinToken(fresh)
		testbed.Must(t, err)
		foreign := wrong
		wrong.SignedID = keys.JoinSecret("another secret").SignedID(wrong.ID)
		authority, err := keys.LoadAuthority(filepath.Join(t.TempDir(), "ca.key"))
		testbed.Must(t, err)
		foreign.CA = authority.DER()
		h := r.addHost()
		for says, args := range map[string][]string{
			"has been used already, by the node first": {"--token", used},
			"the token expired at":                     {"--token", r.token("--ttl", "1ms")},
			"the token is wrong":                       {"--token", wrong.Text()},
			"the token is another controller's":        {"--token", foreign.Text()},
			"the token is cut short":                   {"--token", fresh[:len(fresh)/2]},
			"the token is damaged":                     {"--token", strings.Replace(fresh, ".", ".A", 1)},
			"is for the node other, not second":        {"--token", r.token("--node", "other"), "--name", "second"},
			"first has joined with another key":        {"--token", fresh, "--name", "first"},
			"cannot be a node's name":                  {"--token", fresh, "--name", "Second"},
			"--slots must be from 1 to 256":            {"--token", fresh, "--slots", "0"},
			"a token goes after --token":               {fresh},
			"this host has not joined":                 {},
		} {
			if said := h.runAgent(args...).exits(1, says); strings.Contains(said.stderr, foreign.Proof) {
				t.Errorf("the agent repeats the token: %s", said.stderr)
			}
		}
		noRunc := h.agentCommand("--token", fresh)
		noRunc.Env = append(noRunc.Env, "PATH="+t.TempDir())
		h.launch(noRunc).wait().exits(1, "install runc")
		unreachable.wait().exits(1, "no controller can be reached at tls://"+rackAddress(1)+":4300")

		// None of that has spent the token.
		piped := h.agentCommand("--token", "-", "--name", "second")
		piped.Stdin = strings.NewReader(fresh + "\n")
		h.agent = h.launch(piped)
		r.awaitReady("second", corev1.ConditionTrue)
		h.runAgent().exits(1, "another agent is using")
		if strings.Contains(r.controller.stderr.String()+h.agent.stderr.String()+encode(t, r.log()), foreign.Proof) {
			t.Error("the token is in a log")
		}
	})
}

func TestAStaticHostJoinsByItsAddressAndComesBeforeACell(t *testing.T) {
	onRack(t, func(r *rack) {
		h := r.addHost()
		r.config.Provider, r.config.Nodes.Static = local.Name, []commands.Host{
			{Name: "expected", Address: h.address, Labels: map[string]string{"rack": "a"}},
		}
		r.up()
		r.awaitNode("expected", "listed, and not Ready", func(node *corev1.Node) bool {
			return node.Status.Conditions[0].Status != corev1.ConditionTrue
		})
		command, token := h.agentCommand(), r.token()
		command.Env = append(command.Env, "CELLACTOR_TOKEN="+token)
		h.agent = h.launch(command)
		node := r.awaitReady("expected", corev1.ConditionTrue)
		equal(t, "the node", fmt.Sprint(node.Labels["rack"], node.Status.Addresses[0].Address, node.Status.Capacity.Cpu()),
			fmt.Sprint("a", h.address, runtime.NumCPU()))
		environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", h.shim().PID))
		if err != nil || strings.Contains(string(environment), token) {
			t.Errorf("the keeper has the token, or %v", err)
		}

		equal(t, "the first pod's node", r.startCounter("web").node, "expected")
		equal(t, "the nodes", len(r.nodes()), 1)
		// The host is full now, and a local cell must speak TLS too.
		r.runJob("overflow")
		if node := r.pod("overflow").Spec.NodeName; !strings.HasPrefix(node, "cell-") {
			t.Errorf("the second pod ran on %s", node)
		}
	})
}

func TestDrainingAndDeletingHosts(t *testing.T) {
	onRack(t, func(r *rack) {
		r.up()
		a := r.join("a")
		r.apply(r.script("web", corev1.RestartPolicyAlways, r.untilTerm("web")...))
		r.witness.await("web", 1)
		b := r.join("b")

		r.run("drain", "a").ok("node/a drained")
		equal(t, "the graceful stops", r.witness.count("web-stopping"), 1)
		r.witness.await("web", 2)
		equal(t, "the pod's node", r.pod("web").Spec.NodeName, "b")
		equal(t, "what the drain left", strings.Join(a.remains(), " "), "")

		key, err := os.ReadFile(filepath.Join(b.dir, "agent.nk"))
		testbed.Must(t, err)
		shim := b.shim().PID
		r.run("delete", "node", "b").ok()
		b.agent.wait().exits(1, "node b was deleted", "new --token")
		r.awaitGone(shim)
		equal(t, "the graceful stops", r.witness.count("web-stopping"), 2)
		equal(t, "what the deletion left", strings.Join(slices.Concat(b.remains(), glob(b.dir, "*.json"), glob(b.dir, "*.nk")), " "), "")
		b.runAgent().exits(1, "this host has not joined")

		b.start("--token", r.token(), "--name", "b")
		r.witness.await("web", 3)
		if fresh, err := os.ReadFile(filepath.Join(b.dir, "agent.nk")); err != nil || slices.Equal(fresh, key) {
			t.Errorf("it has joined with its old key, or %v", err)
		}
	})
}

func TestADrainSaysThatItsHostIsSilent(t *testing.T) {
	onRack(t, func(r *rack) {
		r.config.Health.UnknownAfter.Duration = 2 * time.Second
		r.up()
		h := r.join("box")
		r.startCounter("web")
		h.agent.kill()
		drain := r.background(program(), "drain", "box", "--force")
		drain.awaitOutput("cellactor delete node box ends the wait")
		r.run("delete", "node", "box").ok()
		said := drain.wait().exits(0)
		equal(t, "the warnings", strings.Count(said.stderr, "node/box is silent"), 1)
		h.runAgent().exits(1, "node box was deleted")
	})
}

func TestASecondDownWaitsForAHostThatHasComeBack(t *testing.T) {
	onRack(t, func(r *rack) {
		r.config.Health.UnknownAfter.Duration, r.config.Health.LostAfter.Duration = 2*time.Second, 3*time.Second
		r.up()
		h := r.join("box")
		web := r.startCounter("web")
		h.agent.kill()
		r.awaitStage("web", commands.StageWaiting)
		r.run("down").exits(1, "could not be reached: box")
		r.controller.wait()

		h.start()
		r.run("down").ok("no pod or cell is left")
		r.awaitGone(web.pid)
	})
}

func TestAnAgentNeedsRoot(t *testing.T) {
	onSite(t, func(s *site) {
		s.becomePlainUser()
		s.run("agent").exits(1, "needs root")
	})
}
