//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestManualFilesAndCI(t *testing.T) {
	onSite(t, func(s *site) {
		testbed.NeedRoot(s)
		s.loadManualsImages(string(s.data))
		r := s.newReader()
		r.up()
		r.followTheGuideToFiles()
		r.runTheSandboxExample()
		r.playGitLabRunner()
		until(r, func() error {
			if left := r.run("get", "pods", "-A", "-o", "name").ok(); left != "" {
				return fmt.Errorf("these are left: %s", left)
			}
			return nil
		})
	})
}

func (r *reader) followTheGuideToFiles() {
	const page = "docs/files.md"
	r.follow(strings.Replace(block(r, page, "cellactor upload"), "source .", "source examples", 1),
		succeeds, prints("hello.yaml"), prints("source"), prints("deleted"))
	r.follow(block(r, page, "artifacts ls"), succeeds, prints("/out/a.txt"), succeeds, prints("UTC"))
	r.follow(block(r, page, "get caches"), succeeds, prints("go-pr-7"), prints("deleted"))
	r.follow(block(r, page, "cellactor debug"), prints("created"), succeeds, prints("a clue"), succeeds, prints("deleted"))
	r.run("delete", "pod", "report").ok()
}

func (r *reader) runTheSandboxExample() {
	testbed.NeedProgram(r, "node")
	modules := inRepository(r, ".tools/sandbox/node_modules")
	if _, err := os.Stat(modules); err != nil {
		testbed.Missing(r, "the example's npm packages, which make test-all installs")
	}
	testbed.Must(r, os.Symlink(modules, filepath.Join(r.home, "examples/sandbox/node_modules")))
	const run = `eval "$(cellactor env)"; node examples/sandbox/sandbox.mjs `
	equal(r, "the sorted file", r.enter(run+"alpine:3").wait().ok(), "apple\nfig\npear\n")
	r.enter(run+r.registry.Host+"/absent:1").wait().exits(1, "the sandbox did not start")
}

// playGitLabRunner calls the executor as GitLab's manual says that its runner does. It is no real runner.
func (r *reader) playGitLabRunner() {
	const buildFailure, systemFailure = 1, 2
	image := "alpine:3"
	executor := func(job string, args ...string) result {
		command := r.command("examples/gitlab/executor", args...)
		command.Env = append(command.Env,
			"JOB_RESPONSE_FILE="+r.write(job+".json", `{"id": "`+job+`"}`), "BUILD_EXIT_CODE_FILE=code",
			"CUSTOM_ENV_CI_JOB_ID=the same for all", "CUSTOM_ENV_CI_JOB_IMAGE="+image,
			fmt.Sprint("BUILD_FAILURE_EXIT_CODE=", buildFailure), fmt.Sprint("SYSTEM_FAILURE_EXIT_CODE=", systemFailure))
		return start(r, command).wait()
	}
	stage := func(job, script string) result {
		return executor(job, "run", r.write("script", script), "build_script")
	}

	executor("7", "prepare").ok()
	stage("7", "mkdir /builds\ncat\necho fetched > /builds/source\n").ok()
	stage("7", "cat /builds/source\nexit 42\n").exits(buildFailure, "fetched")
	code, err := os.ReadFile(filepath.Join(r.home, "code"))
	testbed.Must(r, err)
	equal(r, "the job's exit code", string(code), "42\n")
	stage("8", "cat /builds/source\n").exits(systemFailure, "not found")
	executor("7", "cleanup").ok()
	executor("8", "cleanup").ok()

	image = r.registry.Host + "/busybox:absent"
	executor("9", "prepare").exits(buildFailure, "image cannot be used", "MANIFEST_UNKNOWN")
	executor("9", "cleanup").ok()
}
