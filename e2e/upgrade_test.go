//go:build e2e && linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// firstRelease is the commit that wrote format version 1.
const firstRelease = "2291c52"

func releasedProgram() string { return scratch("released/cellactor") }

// buildRelease builds nothing in a copy of the source that lacks its history.
func buildRelease() error {
	if exec.Command("git", "cat-file", "-e", firstRelease+"^{commit}").Run() != nil {
		return nil //nolint:nilerr // The tests that need it are skipped.
	}
	source := scratch("released/source")
	if err := os.MkdirAll(source, 0o755); err != nil {
		return err
	}
	const script = `git -C .. archive "$1" | tar -xC "$2" && go build -C "$2" -trimpath -buildvcs=false -ldflags=-s -o "$3" ./cmd/cellactor`
	build := exec.Command("sh", "-c", script, "sh", firstRelease, source, releasedProgram())
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the first release: %w\n%s", err, said)
	}
	return nil
}

// installRelease makes the site use the first release. Upgrade replaces that file with this build.
func (s *site) installRelease() (upgrade func()) {
	s.Helper()
	if _, err := os.Stat(releasedProgram()); err != nil {
		s.Skip("this checkout lacks the commit " + firstRelease)
	}
	s.program = filepath.Join(s.home, "cellactor")
	testbed.Must(s, os.Link(releasedProgram(), s.program))
	return func() {
		testbed.Must(s, os.Remove(s.program))
		testbed.Must(s, os.Link(program(), s.program))
	}
}

// A past is what a release has stored, as that release showed it.
type past struct{ checkpoint, export string }

// makePast leaves an archived job, a finished job, a Secret and a ConfigMap.
func (s *site) makePast() past {
	s.Helper()
	s.runJob("archived")
	s.run("delete", "pod", "archived").ok()
	s.run("audit", "archive").ok()
	s.apply(s.script("finished", corev1.RestartPolicyNever, "echo from the past"))
	s.awaitStage("finished", commands.StageFinished)
	s.pipe("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: open sesame}}", "apply", "-f", "-").ok()
	s.pipe("{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {colour: green}}", "apply", "-f", "-").ok()
	return past{checkpoint: s.run("audit", "verify").ok(), export: s.run("audit", "log", "-o", "jsonl").ok()}
}

func (s *site) wantPast(before past) {
	s.Helper()
	s.run("audit", "verify", "--checkpoint", before.checkpoint).exits(0)
	equal(s, "the export begins as it did", strings.HasPrefix(s.run("audit", "log", "-o", "jsonl").ok(), before.export), true)
	s.run("describe", "pod", "archived").ok("Succeeded")
	equal(s, "the finished job's phase", s.pod("finished").Status.Phase, corev1.PodSucceeded)
	s.run("get", "configmap", "app", "-o", "yaml").ok("colour: green")

	reader := s.script("reader", corev1.RestartPolicyNever, `test "$password" = "open sesame"`)
	secret := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "db"}}
	reader.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: secret}}
	s.apply(reader)
	equal(s, "the phase of the Secret's reader", s.awaitStage("reader", commands.StageFinished).Status.Phase, corev1.PodSucceeded)
}

// startSpanningJob starts one that prints before and after finish is called, which checks that it ran once and whole.
func (s *site) startSpanningJob() (finish func()) {
	s.Helper()
	release := s.witness.hold("spanning")
	s.apply(s.script("spanning", corev1.RestartPolicyNever, "echo before", s.witness.call("spanning"), "echo after", "exit 7"))
	s.witness.await("spanning", 1)
	s.awaitPhase("spanning", corev1.PodRunning)
	return func() {
		s.Helper()
		until(s, func() error {
			if inside := s.run("exec", "spanning", "--", "echo", "inside"); inside.stdout != "inside\n" {
				return fmt.Errorf("exec gave %s", inside)
			}
			return nil
		})
		release()
		status := s.awaitStage("spanning", commands.StageFinished).Status.ContainerStatuses[0]
		equal(s, "the exit code", status.State.Terminated.ExitCode, 7)
		equal(s, "the runs", s.witness.count("spanning"), 1)
		equal(s, "the output", s.run("logs", "spanning").ok(), "before\nafter\n")
	}
}

func TestAReleasesDataDirectoryOpensWholeUnderARunningPod(t *testing.T) {
	onSite(t, func(s *site) {
		upgrade := s.installRelease()
		s.up()
		before := s.makePast()
		finish := s.startSpanningJob()
		s.controller.kill()
		upgrade()

		s.up()
		s.controller.awaitOutput("an archive file has been taken in")
		testbed.Must(s, os.RemoveAll(s.data.Archives()))
		s.wantPast(before)
		equal(s, "the finished job's output", s.run("logs", "finished").ok(), "from the past\n")
		finish()
	})
}

func TestAReleasesBackupAndArchiveOpenWhole(t *testing.T) {
	onSite(t, func(s *site) {
		upgrade := s.installRelease()
		s.up()
		before := s.makePast()
		loseAndRestore := s.backUp()
		upgrade()

		loseAndRestore()
		s.up()
		s.run("resume").ok()
		s.wantPast(before)
		s.run("audit", "verify", "--file", glob(s.data.Archives(), "*.zst")[0]).exits(0)
	})
}

func TestAReleasesHostIsUpgradedUnderARunningPod(t *testing.T) {
	onRack(t, func(r *rack) {
		upgrade := r.installRelease()
		r.site.up("--provider", "none", "--listen", "0.0.0.0:4222")
		h := r.join("box")
		finish := r.startSpanningJob()
		oldShim := h.shim().PID
		r.controller.kill()
		h.agent.kill()
		upgrade()

		r.up()
		h.start()
		h.agent.awaitOutput("the previous release's agent serves this host")
		// That agent must end with this one, or the next could not start.
		h.agent.kill()
		h.start()
		finish()

		r.awaitGone(oldShim)
		r.runJob("after")
		running, runningErr := os.Stat(fmt.Sprintf("/proc/%d/exe", h.shim().PID))
		installed, installedErr := os.Stat(r.program)
		testbed.Must(r, errors.Join(runningErr, installedErr))
		equal(r, "the shim is this build", os.SameFile(running, installed), true)
	})
}
