//go:build e2e && linux

package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// backUp gives the function that loses the controller with its log and keys, and restores them.
func (s *site) backUp() (loseAndRestore func()) {
	s.Helper()
	key := s.write("backup.key", "a key of sixteen characters\n")
	s.run("backup", "old.backup", "--key-file", key).ok()
	return func() {
		s.Helper()
		s.controller.kill()
		testbed.Must(s, os.RemoveAll(s.data.Store()))
		testbed.Must(s, os.RemoveAll(s.data.Keys()))
		s.run("restore", "old.backup", "--key-file", key).ok("restored the log")
	}
}

// wantDifferences takes each object with a part of its line.
func (s *site) wantDifferences(table string, want map[string]string) {
	s.Helper()
	lines := slices.Collect(strings.Lines(table))[1:]
	for _, line := range lines {
		if part, expected := want[strings.Fields(line)[0]]; !expected || !strings.Contains(line, part) || len(lines) != len(want) {
			s.Fatalf("the differences are\n%s\nwant %q", table, want)
		}
	}
}

func TestARestoredControllerRunsNothingTwiceAndEndsNothingUnknown(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		s.runJob("archived")
		s.run("delete", "pod", "archived").ok()
		s.run("audit", "archive").ok()
		s.pipe("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: open sesame}}", "apply", "-f", "-").ok()
		service := s.startCounter("service")
		releases := map[string]func(){}
		for _, name := range []string{"survivor", "ended"} {
			releases[name] = s.witness.hold(name)
			s.apply(s.job(name))
			s.witness.await(name, 1)
		}
		gone := s.pod("ended").Spec.NodeName
		s.controller.kill()
		s.up("--config", s.write("config.yaml", "warmPools: [{count: 1}]"))
		warm := s.awaitIdle(1)[0]
		loseAndRestore := s.backUp()

		s.controller.kill()
		s.up()
		onWarm, late := s.startCounter("on-warm"), s.startCounter("late")
		equal(s, "the node of on-warm", onWarm.node, warm)
		releases["ended"]()
		s.wantRanOnce("ended")
		loseAndRestore()

		s.run("down").exits(1, "run up, then resume")
		s.up()
		differences := map[string]string{
			"node/" + gone: "no longer has its machine", "pod/default/ended": "OutcomeUnknown",
			"node/" + warm: "default/on-warm", "node/" + late.node: "default/late",
		}
		s.wantDifferences(s.run("resume", "--dry-run").ok(), differences)
		s.run("delete", "pod", "service").exits(1, "paused")
		equal(s, "ended's phase during the pause", s.pod("ended").Status.Phase, corev1.PodRunning)
		s.wantDifferences(s.run("resume").ok(), differences)

		equal(s, "ended's reason", s.awaitStage("ended", commands.StageFinished).Status.Reason, "OutcomeUnknown")
		equal(s, "ended's runs", s.witness.count("ended"), 1)
		releases["survivor"]()
		equal(s, "survivor's phase", s.awaitStage("survivor", commands.StageFinished).Status.Phase, corev1.PodSucceeded)
		equal(s, "survivor's runs", s.witness.count("survivor"), 1)
		equal(s, "service's process", s.shellOf("service"), service.pid)

		reader := s.script("reader", corev1.RestartPolicyNever, `test "$password" = "open sesame"`)
		reader.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
			{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "db"}}},
		}
		s.apply(reader)
		equal(s, "reader's phase", s.awaitStage("reader", commands.StageFinished).Status.Phase, corev1.PodSucceeded)

		s.run("down").exits(1, "set aside", warm, late.node)
		s.up()
		for _, unknown := range []counter{onWarm, late} {
			equal(s, unknown.node+"'s stage", client.NodeStage(s.awaitReady(unknown.node, corev1.ConditionTrue)), commands.StageSetAside)
			equal(s, unknown.name+"'s process", s.shellOf(unknown.name), unknown.pid)
			s.run("delete", "node", unknown.node).ok()
			s.awaitGone(unknown.pid)
		}
		s.run("audit", "verify").exits(0)
	})
}

func TestAHostGoesOnAboveItsFloorsAfterARestore(t *testing.T) {
	onRack(t, func(r *rack) {
		r.up()
		r.join("box")
		r.applyDaemonSet("one", nil)
		r.awaitDaemons("one", "box")
		loseAndRestore := r.backUp()

		r.applyDaemonSet("two", nil)
		r.awaitDaemons("two", "box")
		r.runJob("first")
		r.runJob("second")
		stray := r.startCounter("stray")
		loseAndRestore()

		r.up()
		r.run("resume").ok("default/stray", "its DaemonSet replaces it", "TRUSTED", "node/box")
		r.awaitDaemons("one", "box")
		r.apply(r.job("next"))
		r.awaitUnplaced("next", "cordoned")
		equal(r, "stray's process", r.shellOf("stray"), stray.pid)
		r.run("uncordon", "box").ok()
		r.wantRanOnce("next")
		equal(r, "stray's process", r.shellOf("stray"), 0)
		r.wantNoEvent("pod/next", "DispatchFailed")
		r.run("audit", "verify").exits(0)
	})
}
