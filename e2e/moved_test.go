//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

func TestADataDirectoryMovesOnlyWithoutCells(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		s.apply(s.script("web", corev1.RestartPolicyAlways, "exec sleep 1000"))
		s.awaitPhase("web", corev1.PodRunning)
		s.controller.kill()
		moved := s.data + "-moved"
		move := func(from, to datadir.Dir) { testbed.Must(s, os.Rename(string(from), string(to))) }
		move(s.data, moved)
		s.run("up", "--data-dir", string(moved)).exits(1, "still running from the data directory "+string(s.data), "move the directory back")
		move(moved, s.data)
		s.run("down").ok()

		move(s.data, moved)
		s.data, s.env = moved, []string{datadir.EnvVar + "=" + string(moved)}
		s.up()
		s.runJob("job")
	})
}

func TestAHostsDirectoryMovesOnlyWithoutPods(t *testing.T) {
	onRack(t, func(r *rack) {
		r.up()
		h := r.join("box")
		r.apply(r.script("web", corev1.RestartPolicyAlways, "exec sleep 1000"))
		r.awaitPhase("web", corev1.PodRunning)
		first, second := h.dir, filepath.Join(r.home, "moved", "agent")
		moveTo := func(dir string) {
			h.agent.kill()
			testbed.Must(r, os.Rename(filepath.Dir(h.dir), filepath.Dir(dir)))
			h.dir = dir
		}
		moveTo(second)
		h.runAgent().exits(1, "was at "+first, "move it back")
		moveTo(first)
		h.start()
		r.run("delete", "pod", "web").ok()

		moveTo(second)
		h.start()
		r.runJob("job")
	})
}
