//go:build e2e && linux

package e2e

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// bigFile is several times what a transfer has in flight.
const bigFile = 32 << 20

// bytesRead is 0 for a process that has gone.
func bytesRead(pid int) uint64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	counts, _ := process.IO()
	return counts.RChar
}

// awaitHalfway returns once a process has read half of the big file, or has gone. On a busy
// machine that may be later, so what follows must hold whenever the process is interrupted.
func (s *site) awaitHalfway(pid int, before uint64) {
	s.Helper()
	testbed.Eventually(s, "the transfer is halfway", func() bool {
		read := bytesRead(pid)
		return read > before+bigFile/2 || read < before || commandLine(pid) == ""
	})
}

// halfway starts a command that moves the big file.
func (s *site) halfway(args ...string) *process {
	s.Helper()
	p := s.background(s.program, args...)
	s.awaitHalfway(p.command.Process.Pid, 0)
	return p
}

// copier is a pod that gives the upload "big" back as its artifact, once it is told to.
func (s *site) copier(name string) *corev1.Pod {
	pod := s.script(name, corev1.RestartPolicyNever, "until [ -e /go ]; do usleep 50000; done; usleep 300000")
	return annotated(withVolume(pod, "in", "upload", "big"), "artifacts", "/in")
}

// saveUntilHalfway lets a copier end. saver gives the process that holds its containers.
func (s *site) saveUntilHalfway(name string, saver func() int) {
	s.Helper()
	s.awaitPhase(name, corev1.PodRunning)
	pid := saver()
	before := bytesRead(pid)
	s.run("exec", name, "--", "touch", "/go").ok()
	s.awaitHalfway(pid, before)
}

func (s *site) wantWholeArtifact(name string) {
	s.Helper()
	s.run("artifacts", "get", name, "-o", name).ok()
	equal(s, "the artifact of "+name, s.fingerprint(name+"/in"), s.fingerprint("in"))
}

func TestFilesAreWholeOrMissingWhoeverIsKilled(t *testing.T) {
	for _, store := range []string{"JetStream", "S3"} {
		t.Run(store, func(t *testing.T) {
			testbed.Busy(t, func() {
				s := newBareSite(t)
				var args []string
				if store == "S3" {
					args = s.inS3()
				}
				t.Cleanup(s.takeDown)
				up := func() {
					s.env = []string{"AWS_SHARED_CREDENTIALS_FILE=credentials", "AWS_EC2_METADATA_DISABLED=true"}
					s.up(args...)
					s.env = nil
				}
				up()
				s.buildAndFail()
				s.killAtEachStage(func() {
					s.controller.kill()
					up()
				})
			})
		})
	}
}

func (s *site) killAtEachStage(restart func()) {
	s.noise("in/big", bigFile)
	s.halfway("upload", "big", "in").kill()
	upload := s.halfway("upload", "big", "in")
	restart()
	upload.wait().ok()

	agentOf := func(name string) *os.Process { return s.agentOf(s.pod(name).Spec.NodeName) }
	s.apply(s.copier("job"))
	testbed.Eventually(s, "the input is on its way", func() bool { return hasFile(s.data.Cells(), ".cellactor-partial", "big") })
	restart()
	s.saveUntilHalfway("job", func() int { return agentOf("job").Pid })
	restart()
	s.awaitPhase("job", corev1.PodSucceeded)

	s.halfway("artifacts", "get", "job", "-o", "cut").kill()
	if info, err := os.Stat(filepath.Join(s.home, "cut/in/big")); !errors.Is(err, fs.ErrNotExist) {
		equal(s, "the size of a file that has its name", info.Size(), bigFile)
	}
	download := s.halfway("artifacts", "get", "job", "-o", "job")
	restart()
	download.wait().ok()
	equal(s, "the artifact", s.fingerprint("job/in"), s.fingerprint("in"))

	var agent *os.Process
	s.apply(s.copier("lost"))
	s.saveUntilHalfway("lost", func() int {
		agent = agentOf("lost")
		return agent.Pid
	})
	_ = agent.Kill() // It may have finished.
	if s.awaitStage("lost", commands.StageFinished).Status.Phase == corev1.PodSucceeded {
		s.wantWholeArtifact("lost")
	} else if got := s.run("artifacts", "get", "lost", "-o", "lost"); got.code == 0 {
		equal(s, "the artifact that was saved just before the end", s.fingerprint("lost/in"), s.fingerprint("in"))
	} else {
		got.exits(1, "/in", "before it was saved")
	}
	s.run("audit", "verify", "--files").ok()
}

// hasFile reports whether any name below dir starts with one of the prefixes.
func hasFile(dir string, prefixes ...string) (found bool) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error { // Files come and go meanwhile.
		for _, prefix := range prefixes {
			found = found || entry != nil && strings.HasPrefix(entry.Name(), prefix)
		}
		return nil
	})
	return found
}
