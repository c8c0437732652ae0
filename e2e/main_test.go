//go:build e2e && linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"testing"

	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// scratchVar passes the scratch directory to the processes that run the tests.
const scratchVar = "CELLACTOR_TEST_SCRATCH"

// scratch gives a path in the directory that holds the program and the homes.
func scratch(name string) string { return filepath.Join(os.Getenv(scratchVar), name) }

func program() string { return scratch("cellactor") }

func TestMain(m *testing.M) {
	if os.Getenv(scratchVar) != "" {
		os.Exit(testbed.IsolateProcesses(m))
	}
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		code = 1
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (code int, err error) {
	// An unprivileged user must reach it, which TMPDIR does not promise.
	dir, err := os.MkdirTemp("/tmp", "cellactor-e2e-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, removeStrayCgroups(), os.RemoveAll(dir)) }()
	if err := errors.Join(os.Chmod(dir, 0o755), os.Setenv(scratchVar, dir)); err != nil {
		return 0, err
	}
	// Ctrl-C ends the processes below this one, which stays to clean up.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)

	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s",
		"-o", dir, "../cmd/...", "github.com/nats-io/nats-server/v2")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("build the programs: %w\n%s", err, said)
	}
	if err := os.Chmod(program(), 0o755); err != nil {
		return 0, err
	}
	if err := buildRelease(); err != nil {
		return 0, err
	}
	return testbed.IsolateProcesses(m), nil
}

// removeStrayCgroups is for cells whose test crashed or could not end them. All
// else that they had went with the test's namespaces.
func removeStrayCgroups() error {
	var strays cgroup.Group
	for _, home := range glob(scratch("home-*")) {
		strays.Dirs = append(strays.Dirs, cgroupsOf(dataDirIn(home))...)
	}
	return strays.Remove()
}
