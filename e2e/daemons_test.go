//go:build e2e && linux

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime/network"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// untilTerm is a script that calls under a name, and on TERM under NAME-stopping.
func (s *site) untilTerm(name string) []string {
	return []string{"trap 'stop=1' TERM", s.witness.call(name), `until [ "$stop" ]; do usleep 50000; done`, s.witness.call(name + "-stopping")}
}

// applyDaemonSet gives the one set a template whose pods run untilTerm under a version's name.
func (s *site) applyDaemonSet(version string, nodeSelector map[string]string) {
	s.Helper()
	pod, labels := s.script("", corev1.RestartPolicyAlways, s.untilTerm(version)...), map[string]string{"app": "logs"}
	pod.Spec.NodeSelector = nodeSelector
	s.pipe(encode(s, appsv1.DaemonSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}, ObjectMeta: metav1.ObjectMeta{Name: "logs"},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: map[string]string{"version": version}}, Spec: pod.Spec,
			},
		},
	}), "apply", "-f", "-").ok()
}

// awaitDaemons waits until the set's pods run a version on just these nodes, which are in order.
func (s *site) awaitDaemons(version string, nodes ...string) (pods []corev1.Pod) {
	s.Helper()
	until(s, func() error {
		var got, want []string
		pods = slices.DeleteFunc(s.pods(), func(pod corev1.Pod) bool { return pod.Labels["app"] != "logs" })
		for _, pod := range pods {
			got = append(got, fmt.Sprint(pod.Spec.NodeName, " ", pod.Annotations["version"], " ", pod.Status.Phase))
		}
		for _, node := range nodes {
			want = append(want, fmt.Sprint(node, " ", version, " ", corev1.PodRunning))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("the daemon pods are %q, want %q", got, want)
		}
		return nil
	})
	return pods
}

// wantADaemonBesideTheWorkload follows one cell through its life, and gives the
// two pods as they ran.
func (s *site) wantADaemonBesideTheWorkload() (workload, daemon *corev1.Pod) {
	s.applyDaemonSet("one", nil)
	web := s.script("web", corev1.RestartPolicyAlways, s.untilTerm("web")...)
	web.Spec.TerminationGracePeriodSeconds = new(int64(60))
	s.apply(web)
	s.witness.await("web", 1)
	s.witness.await("one", 1)
	workload = s.awaitPhase("web", corev1.PodRunning)
	node := workload.Spec.NodeName
	s.awaitDaemons("one", node)
	if top := s.run("top", "nodes").ok(node); !strings.Contains(top, "Mi") {
		s.Errorf("top nodes says:\n%s", top)
	}

	s.applyDaemonSet("two", nil)
	s.witness.await("two", 1)
	daemon = &s.awaitDaemons("two", node)[0]
	equal(s, "the old daemon pod's graceful stops", s.witness.count("one-stopping"), 1)
	equal(s, "the workload's container", encode(s, s.pod("web").Status.ContainerStatuses), encode(s, workload.Status.ContainerStatuses))

	finish := s.witness.hold("web-stopping")
	s.run("delete", "pod", "web", "--wait=false").ok()
	s.witness.await("web-stopping", 1)
	if s.pod(daemon.Name).DeletionTimestamp != nil || s.witness.count("two-stopping") > 0 {
		s.Error("the daemon pod is stopped before the workload has ended")
	}
	finish()
	s.witness.await("two-stopping", 1)
	s.awaitDaemons("two")
	equal(s, "the workload's starts", s.witness.count("web"), 1)
	return workload, daemon
}

func TestADaemonPodOnALocalCell(t *testing.T) {
	onSite(t, func(s *site) {
		testbed.NeedRoot(t)
		s.up()
		s.wantADaemonBesideTheWorkload()
		s.awaitNoCells()
		equal(t, "the cells bought", strings.Count(strings.Join(eventsIn(s.log()...), " "), "NodeRegistered"), 1)
	})
}

func TestADaemonPodOnAnInstance(t *testing.T) {
	inAccount(t, func(a *account) {
		a.up()
		workload, daemon := a.wantADaemonBesideTheWorkload()
		instance := a.cloud.Instance(workload.Spec.NodeName)
		equal(t, "the workload's address", workload.Status.PodIP, instance.SecondaryAddresses[0].String())
		if !network.Subnet.Contains(netip.MustParseAddr(daemon.Status.PodIP)) {
			t.Errorf("the daemon pod is at %s", daemon.Status.PodIP)
		}
		a.awaitEmpty(1)
	})
}
