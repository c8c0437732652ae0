package podruntime_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestVariablesWaitForWhatTheyNeed(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.put(configMap("c"), "A=1", "B=2")
	s.apply("", s.shell("main", `envFrom: [{prefix: P_, configMapRef: {name: c}}, {secretRef: {name: absent, optional: true}}], env: [
		{name: P_B, value: "$(P_A)$(P_B)"}, {name: T, valueFrom: {secretKeyRef: {name: db, key: token}}},
		{name: P_A, valueFrom: {configMapKeyRef: {name: c, key: absent, optional: true}}},
		{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}, {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]`,
		"echo $P_A $P_B $T $NODE $CPUS"))
	s.awaitWaiting("CreateContainerConfigError", `secret "db" not found`)
	s.put(secret("db"), "other=xyzzy")
	s.awaitWaiting("CreateContainerConfigError", "couldn't find key token in Secret default/db")
	s.put(secret("db"), "token=nul\x00inside")
	s.awaitWaiting("CreateContainerConfigError", "variable T is not")
	s.put(secret("db"), "token=$(P_A)")
	s.wantOutput("main", fmt.Sprintf("1 12 $(P_A) cell-1 %d\n", runtime.NumCPU()))
}

func TestAVolumeHoldsUpThePodAndThenFollowsItsSources(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.put(configMap("c"), "gone=x", "kept=old")
	s.apply(`volumes: [{name: unused, secret: {secretName: absent}}, {name: v, projected: {sources: [{configMap: {name: c}},
			{secret: {name: db, items: [{key: token, path: deep/token, mode: 256}]}},
			{downwardAPI: {items: [{path: tier, fieldRef: {fieldPath: "metadata.labels['tier']"}}]}}]}}]`,
		s.shell("bystander", "", "true"),
		s.shell("main", "volumeMounts: [{name: v, mountPath: /frozen, subPath: kept}, {name: v, mountPath: /v}]", `cd /v
			echo $(ls) $(readlink deep) $(stat -Lc %a deep/token) $(cat kept); touch x 2>/dev/null || echo read-only
			until grep -q new kept; do sleep 0.01; done; echo changed
			until grep -q two tier && [ $(ls -d ..2* | wc -l) = 1 ]; do sleep 0.01; done
			echo $(ls) $(cat /frozen)`))
	s.awaitWaiting("ContainerCreating", `volume "v": secret "db" not found`)
	s.await("the bystander waits too", func(status corev1.PodStatus) bool {
		waiting := status.ContainerStatuses[0].State.Waiting
		return waiting != nil && waiting.Message != ""
	})
	s.put(secret("db"), "token=xyzzy")
	s.awaitPrinted("main", "read-only\n")
	s.put(configMap("c"), "added=x", "kept=new")
	s.awaitPrinted("main", "changed\n")
	s.workload.Pod, s.workload.Revision = s.workload.Pod.DeepCopy(), 1
	s.workload.Pod.Labels["tier"] = "two"
	s.runtime.Update(s.workload)
	s.wantOutput("main", "deep gone kept tier ..data/deep 400 old\nread-only\nchanged\nadded deep kept tier old\n")
}

func TestASecretStaysOffTheDiskAndOutOfTheStatus(t *testing.T) {
	t.Parallel()
	const planted = "correct-horse-battery"
	s := newStage(t)
	s.put(secret("db"), "token="+planted)
	const uses = `env: [{name: T, valueFrom: {secretKeyRef: {name: db, key: token}}}],
		volumeMounts: [{name: v, mountPath: /t, subPath: token}]`
	s.apply("volumes: [{name: v, secret: {secretName: db}}]", s.shell("main", uses, "sleep 1000"),
		fmt.Sprintf(`{name: broken, image: %q, command: ["$(T)"], %s}`, s.probe, uses))
	s.awaitSummary("Running running StartError:128")

	inMemory := 0
	testbed.Must(t, filepath.WalkDir(filepath.Dir(s.options.Dir), func(path string, entry fs.DirEntry, err error) error {
		var disk unix.Statfs_t
		if err != nil || !entry.Type().IsRegular() {
			return nil //nolint:nilerr // the broken container's files are being removed
		}
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(planted)) && unix.Statfs(path, &disk) == nil {
			inMemory++
			if disk.Type != unix.TMPFS_MAGIC {
				t.Errorf("%s is on disk", path)
			}
		}
		return nil
	}))
	s.mu.Lock()
	defer s.mu.Unlock()
	if all := fmt.Sprint(s.statuses); inMemory == 0 || strings.Contains(all, planted) || !strings.Contains(all, "[redacted]") {
		t.Errorf("%d files hold the value, and the statuses are %s", inMemory, all)
	}
}

func TestAPullSecretThatArrivesLateIsUsed(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.put(secret("stale"), "server="+s.registry.Host, "username="+testbed.User, "password=expired")
	s.apply("imagePullSecrets: [{name: stale}, {name: late}]",
		fmt.Sprintf(`{name: main, image: "%s/private/busybox:1", command: [sh, -c, echo $PRIVATE]}`, s.registry.Host))
	s.awaitWaiting("ErrImagePull", `the pull secret "late" was not found`)
	s.awaitWaiting("ErrImagePull", s.registry.Host+"/private/busybox")
	s.put(secret("late"), "server=http://"+s.registry.Host, "username="+testbed.User, "password="+testbed.Password)
	s.wantOutput("main", "1\n")
}
