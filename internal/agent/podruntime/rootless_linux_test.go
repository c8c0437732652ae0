package podruntime_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

const plainUserVar = "CELLACTOR_TEST_PLAIN_USER"

// repeatAsPlainUser runs the test in a copy of this program, as a user who has no rights.
func repeatAsPlainUser(t *testing.T) {
	const plainID = 54321
	testbed.NeedRoot(t)
	home, err := os.MkdirTemp("", "plain")
	testbed.Must(t, err)
	defer os.RemoveAll(home)
	testbed.Must(t, os.Chown(home, plainID, plainID))
	program, err := os.ReadFile("/proc/self/exe")
	testbed.Must(t, err)
	syscall.ForkLock.RLock() // A child that inherited the open file would keep it from being run.
	err = os.WriteFile(filepath.Join(home, "tests"), program, 0o755)
	syscall.ForkLock.RUnlock()
	testbed.Must(t, err)
	tests := exec.CommandContext(t.Context(), filepath.Join(home, "tests"), "-test.v", "-test.run=^"+t.Name()+"$")
	tests.Dir, tests.Env = home, []string{plainUserVar + "=1", "CI=true", "HOME=" + home, "TMPDIR=" + home, "PATH=" + os.Getenv("PATH")}
	tests.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: plainID, Gid: plainID}}
	printed, err := tests.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}
	wantContains(t, string(printed), "--- PASS: "+t.Name())
}

func TestFilesAndDebuggingWithoutRoot(t *testing.T) {
	t.Parallel()
	if os.Getenv(plainUserVar) == "" {
		repeatAsPlainUser(t)
		return
	}
	b := newBareBench(t, func(o *podruntime.Options) { o.Cgroup = cgroup.Group{} })
	b.registry.PushBusybox(t)
	b.kept = true
	b.define(corev1.RestartPolicyNever, b.script("main", "echo -n 2 >> /src/d/a; cp /src/d/a /out; exit 3", mountAt("src")))
	b.give("src", podspec.UploadAttribute, "d/", "d/a=1")
	b.saves("/out /src/d")
	b.workload.Pod.Annotations[annotation.KeepOnFailureKey] = "30m"
	b.start()
	b.awaitSummary("Failed Error:3")
	b.wantResults(map[string]string{"/out": "out=12", "/src/d": "src/d/ src/d/a=12"})
	testbed.Must(t, b.copyIn("/src", "b=3"))
	b.debug(b.script("look", "cat /target/out /target/src/b"), "main")
	b.awaitDebugged(0)
	b.wantDebugOutput("look", "123")
}
