//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestTheSandboxAndCIExamples(t *testing.T) {
	onSite(t, func(s *site) {
		testbed.NeedRoot(s)
		s.loadManualsImages(string(s.data))
		r := s.newReader()
		r.up()
		r.runTheSandboxExample()
		r.playGitLabRunner()
		until(r, func() error {
			if left := r.pods(); len(left) > 0 {
				return fmt.Errorf("the pod %s is left", left[0].Name)
			}
			return nil
		})
	})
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
	executor := func(job string, args ...string) result {
		command := r.command("examples/gitlab/executor", args...)
		command.Env = append(command.Env,
			"JOB_RESPONSE_FILE="+r.write(job+".json", `{"id": "`+job+`"}`), "BUILD_EXIT_CODE_FILE=code",
			"CUSTOM_ENV_CI_JOB_ID=the same for all", "CUSTOM_ENV_CI_JOB_IMAGE=alpine:3",
			fmt.Sprint("BUILD_FAILURE_EXIT_CODE=", buildFailure), fmt.Sprint("SYSTEM_FAILURE_EXIT_CODE=", systemFailure))
		return start(r, command).wait()
	}
	stage := func(job, script string) result { return executor(job, "run", r.write("script", script), "build_script") }

	executor("7", "prepare").ok()
	stage("7", "mkdir /builds\ncat\necho fetched > /builds/source\n").ok()
	stage("7", "cat /builds/source\nexit 42\n").exits(buildFailure, "fetched")
	code, err := os.ReadFile(filepath.Join(r.home, "code"))
	testbed.Must(r, err)
	equal(r, "the job's exit code", string(code), "42\n")
	stage("8", "cat /builds/source\n").exits(systemFailure, "not found")
	executor("7", "cleanup").ok()
	executor("8", "cleanup").ok()
}
