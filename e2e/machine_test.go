//go:build e2e && linux

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPodsThatEachWantTheWholeMachineTakeTurns(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		releaseFirst, releaseSecond := s.witness.hold("first"), s.witness.hold("second")
		s.apply(wantingEveryCPU(s.job("first")))
		s.witness.await("first", 1)
		for _, name := range []string{"second", "third"} {
			s.apply(wantingEveryCPU(s.job(name)))
			s.awaitPod(name, "waiting for room", func(pod *corev1.Pod) bool { return pod.Status.Reason == "MachineFull" })
		}
		s.run("get", "pods").ok("MachineFull")
		s.run("describe", "pod", "third").ok("leave less than that of the machine's")
		equal(t, "the cells", len(decode[corev1.NodeList](t, s.run("get", "nodes", "-o", "json").ok()).Items), 1)

		s.controller.kill()
		s.up()
		// A later pod has run, so the new controller has looked at those that wait.
		s.apply(s.job("modest"))
		s.wantRanOnce("modest")
		s.wantNoEvent("pod/second", "Bound")

		releaseFirst()
		s.witness.await("second", 1)
		s.wantNoEvent("pod/third", "Bound")
		releaseSecond()
		for _, name := range []string{"first", "second", "third"} {
			s.wantRanOnce(name)
		}
		s.awaitNoCells()
	})
}
