//go:build e2e && linux

package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

const kubeletAddress = "127.0.0.1:10250"

// A kube is a site with a real Kubernetes control plane.
type kube struct {
	*site
	*testbed.ControlPlane
	// account is the kubeconfig of the service account in deploy/.
	account string
	// node is the last of nodeRuns, and nodeArgs what it was started with.
	node     *process
	nodeRuns []*process
	nodeArgs []string
	// mayBeForbidden is for a node's own user, who learns of a pod before the authorizer does.
	mayBeForbidden bool
}

// onKube runs a test on a site with a control plane, and neither a controller nor a node yet.
func onKube(t *testing.T, test func(*kube)) {
	t.Helper()
	testbed.Busy(t, func() { test(newKube(newSite(t))) })
}

// newKube starts a control plane that has the virtual node's account.
func newKube(s *site) *kube {
	k := startKube(s)
	k.await("kube-node-lease", "get", "namespaces")
	k.kubectl("apply", "-f", inRepository(s, "deploy/rbac.yaml")).ok()
	k.kubectl("create", "clusterrolebinding", "kubelet-client",
		"--clusterrole", "system:kubelet-api-admin", "--user", testbed.KubeletClient).ok()
	k.account = k.KubeconfigWith("account", k.kubectl("create", "token", "-n", "cellactor", "cellactor-kubelet").ok())
	k.await("default", "get", "serviceaccount/default", "configmap/kube-root-ca.crt")
	return k
}

func startKube(s *site) *kube {
	k := &kube{site: s, ControlPlane: testbed.NewControlPlane(s, filepath.Join(s.home, "kube"))}
	s.env = append(s.env, "KUBECONFIG="+k.Path("admin.kubeconfig"))
	k.accompany(k.Core()...)
	// Beside other tests, its hundreds of synced writes can take over a minute.
	untilWithin(k, 4*testbed.Timeout, func() error {
		if r := k.kubectl("get", "--raw", "/readyz"); r.code != 0 {
			return fmt.Errorf("the API server is not ready: %s", r)
		}
		return nil
	})
	k.accompany(k.Controllers()...)
	s.Cleanup(k.explainKube)
	return k
}

func inRepository(t testing.TB, path string) string {
	path, err := filepath.Abs(filepath.Join("..", path))
	testbed.Must(t, err)
	return path
}

func (k *kube) accompany(lines ...[]string) (last *process) {
	for _, line := range lines {
		last = k.background(line[0], line[1:]...)
		k.companions = append(k.companions, last)
	}
	return last
}

func (k *kube) explainKube() {
	for i, node := range k.nodeRuns {
		said := node.stderr.String()
		if k.Failed() {
			k.Logf("virtual node %d said:\n%s", i+1, said)
		} else if strings.Contains(said, "is forbidden") && !k.mayBeForbidden {
			k.Errorf("virtual node %d lacks a permission:\n%s", i+1, said)
		}
	}
	if k.Failed() {
		k.Log(k.kubectl("get", "nodes,pods,events", "-o", "wide"))
	}
}

// join starts a controller and a node that takes any pod.
func (k *kube) join(args ...string) {
	k.Helper()
	k.up()
	k.startNode(append(args, "--no-taint")...)
	k.awaitController(true)
}

func (k *kube) startNode(args ...string) {
	k.Helper()
	k.nodeArgs = args
	k.node = k.accompany(append([]string{scratch("cellactor-kubelet"), "--kubeconfig", k.account, "--listen", kubeletAddress}, args...))
	k.nodeRuns = append(k.nodeRuns, k.node)
	k.node.awaitOutput(`"msg":"registered"`)
}

func (k *kube) restartNode() {
	k.Helper()
	k.node.kill()
	k.startNode(k.nodeArgs...)
}

// awaitController waits until the node shows whether it reaches the controller, by its condition and by its taint. It is Ready either way.
func (k *kube) awaitController(reachable bool) (node corev1.Node) {
	k.Helper()
	until(k, func() error {
		r := k.kubectl("get", "node", "cellactor", "-o", "json")
		if r.code != 0 {
			return errors.New(r.String())
		}
		node = decode[corev1.Node](k, r.stdout)
		ready := podspec.NodeCondition(node.Status, corev1.NodeReady).Status == corev1.ConditionTrue
		reason := podspec.NodeCondition(node.Status, corev1.NodeNetworkUnavailable).Reason
		tainted := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == corev1.TaintNodeNetworkUnavailable && t.Effect == corev1.TaintEffectNoSchedule
		})
		if !ready || tainted == reachable || (reason == "ControllerReachable") != reachable {
			return fmt.Errorf("the node has the conditions %v and the taints %v", node.Status.Conditions, node.Spec.Taints)
		}
		return nil
	})
	return node
}

func (k *kube) ctl(t testing.TB) ctl {
	return func(stdin string, args ...string) result {
		t.Helper()
		command := k.command("kubectl", args...)
		command.Stdin = strings.NewReader(stdin)
		return start(t, command).wait()
	}
}

func (k *kube) kubectl(args ...string) result {
	k.Helper()
	return k.ctl(k)("", args...)
}

// await repeats a kubectl command until it succeeds and prints the text.
func (k *kube) await(text string, args ...string) (stdout string) {
	k.Helper()
	until(k, func() error {
		r := k.kubectl(args...)
		if stdout = r.stdout; r.code != 0 || !strings.Contains(stdout, text) {
			return fmt.Errorf("want %q, but %s", text, r)
		}
		return nil
	})
	return stdout
}

// awaitMany repeats a kubectl command that waits for many pods. How long they take depends on the tests that run beside this one.
func (k *kube) awaitMany(args ...string) {
	k.Helper()
	untilWithin(k, 5*testbed.Timeout, func() error {
		if r := k.kubectl(append(args, "--timeout=50s")...); r.code != 0 {
			return errors.New(r.String())
		}
		return nil
	})
}

func (k *kube) submit(manifests ...string) {
	k.Helper()
	for _, manifest := range manifests {
		k.ctl(k)(manifest, "apply", "-f", "-").ok()
	}
}

func (k *kube) clusterPod(name string) *corev1.Pod {
	k.Helper()
	return decode[*corev1.Pod](k, k.kubectl("get", "pod", name, "-o", "json").ok())
}

func (k *kube) awaitField(name, path, text string) *corev1.Pod {
	k.Helper()
	k.await(text, "get", "pod", name, "-o", "jsonpath={"+path+"}")
	return k.clusterPod(name)
}

func (k *kube) awaitStatus(name string, phase corev1.PodPhase) *corev1.Pod {
	k.Helper()
	return k.awaitField(name, ".status.phase", string(phase))
}

func (k *kube) awaitEvent(name, text string) {
	k.Helper()
	k.await(text, "events", "--for", "pod/"+name)
}

// service is a pod that calls the witness, and exits with 3 on TERM.
func (k *kube) service(name string, policy corev1.RestartPolicy) *corev1.Pod {
	pod := k.script(name, policy, "trap 'exit 3' TERM", k.witness.call(name), "while :; do usleep 100000; done")
	pod.Spec.TerminationGracePeriodSeconds = new(int64(60))
	return pod
}

func (k *kube) launch(pod *corev1.Pod) *corev1.Pod {
	k.Helper()
	calls := k.witness.count(pod.Name)
	k.submit(encode(k, pod))
	k.witness.await(pod.Name, calls+1)
	return k.awaitStatus(pod.Name, corev1.PodRunning)
}

// watchPods gives a way to have a line for each version of each pod from now on.
func (k *kube) watchPods() (seen func() string) {
	k.Helper()
	const line = `jsonpath={.metadata.name} {.status.phase} {.status.reason} {.status.containerStatuses[*].state.terminated.exitCode}{"\n"}`
	watch := k.accompany([]string{"kubectl", "get", "pods", "--watch", "-v", "6", "-o", line})
	watch.awaitOutput("watch=true")
	return watch.stdout.String
}

// awaitNothingLeft requires that the controller has no pod, no values and no cell.
func (k *kube) awaitNothingLeft() {
	k.Helper()
	until(k, func() error {
		if left := k.run("get", "pods,secrets,configmaps", "-A", "-o", "name").ok(); left != "" {
			return fmt.Errorf("the controller still has %s", left)
		}
		return nil
	})
	k.awaitNoCells()
}
