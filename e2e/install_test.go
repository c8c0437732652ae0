//go:build e2e && linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const (
	installPage = "docs/install.md"
	released    = "v1.2.3"
	versionLine = "cellactor " + released + " linux/" + runtime.GOARCH
)

// build runs a tool with the environment of whoever runs the tests, and so with their caches.
func (s *site) build(dir string, env []string, name string, args ...string) {
	s.Helper()
	command := exec.Command(name, args...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	// With a cold cache, most of this is the compiler's.
	start(s, command).waitFor(10 * testbed.Timeout).ok()
}

// use has the site's commands find cellactor in dir, and the tests' own nowhere.
func (s *site) use(dir string) {
	s.program, s.env = filepath.Join(dir, "cellactor"), append(s.env, "PATH="+dir+":"+s.path)
}

// onThisMachine moves a script's directories of the system into the home.
func onThisMachine(script string) string {
	return strings.NewReplacer(" /usr/local/", " $HOME/usr/local/", " /etc/", " $HOME/etc/",
		" /var/lib/", " $HOME/var/lib/", "amd64", runtime.GOARCH).Replace(script)
}

func TestInstallFromAnArchive(t *testing.T) {
	onSite(t, func(s *site) {
		testbed.NeedRoot(s)
		testbed.NeedProgram(s, "systemd-analyze")
		s.build("..", nil, "go", "run", "./internal/dev/dist", "-version", released, "-platforms", "linux/"+runtime.GOARCH, "-o", s.home)
		r := s.newReader()
		r.follow("mkdir -p usr/local/bin etc/systemd/system", succeeds)
		r.use(filepath.Join(s.home, "usr/local/bin"))
		r.follow(onThisMachine(block(r, installPage, "sha256sum")), prints(".tar.gz: OK"),
			succeeds, succeeds, succeeds, prints(versionLine), prints("runc"))

		data := filepath.Join(s.home, "var/lib/cellactor")
		r.follow(onThisMachine(block(r, installPage, "controller.env")), succeeds, succeeds, isReady, prints("No "))
		r.env = append(r.env, "CELLACTOR_DATA_DIR="+data)
		r.loadManualsImages(data)
		r.follow("cellactor apply -f examples/hello.yaml; cellactor logs -f hello", succeeds, prints("hello from a cell"))
		r.run("image", "load", "cellactor-kubelet-image-"+runtime.GOARCH+".tar").ok("cellactor-kubelet:" + released)
		r.run("run", "version", "--image", "cellactor-kubelet:"+released, "--wait", "--", "--version").ok("cellactor-kubelet version " + released)

		r.env = append(r.env, "token="+strings.TrimSpace(r.run("token", "--node", "box", "--url", "tls://127.0.0.1:4222").ok()))
		agent := r.follow(onThisMachine(block(r, installPage, "agent.env")), succeeds, succeeds, staysAfter(agentRuns))
		r.awaitReady("box", corev1.ConditionTrue)
		web := r.startCounter("web")
		equal(r, "the pod's node", web.node, "box")

		// With KillMode=process, systemd stops a unit like this. The spent token stays in its file.
		for _, unit := range []*process{agent, r.controller} {
			unit.signal(syscall.SIGTERM)
			unit.wait().ok()
		}
		agent = r.follow("systemctl enable --now cellactor; systemctl enable --now cellactor-agent", isReady, staysAfter(agentRuns))
		web.wantUndisturbed()
		r.run("down").ok()
		r.controller.wait().ok()
		interrupt(agent)
		r.run("agent", "--leave").ok()
	})
}

func TestInstallWithGoFromAClone(t *testing.T) {
	onSite(t, func(s *site) {
		// A repository of its own has the checkout as it is now, and a tag.
		origin, clone, bin := filepath.Join(s.home, "origin.git"), filepath.Join(s.home, "clone"), filepath.Join(s.home, "go/bin")
		plainGit := []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1"}
		s.build("..", append(plainGit, "GIT_DIR="+origin, "GIT_WORK_TREE=."), "sh", "-ec",
			"git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm all; git tag "+released)
		s.build(s.home, plainGit, "git", "clone", "-q", "file://"+origin, clone)
		s.build(clone, []string{"GOBIN=" + bin, "GOFLAGS=-trimpath"}, "sh", "-ec", block(s, installPage, "go install"))
		testbed.Must(s, os.RemoveAll(clone))

		s.use(bin)
		s.run("version").ok(versionLine)
		s.up()
		s.runJob("job")
	})
}
