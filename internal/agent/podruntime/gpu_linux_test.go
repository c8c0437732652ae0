package podruntime_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/agent/podruntime/gpu"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// withGPUs names each GPU twice, as nvidia-ctk does. Their major number is set aside
// for local use, so opening one finds no device, unless that is forbidden first.
func withGPUs(t *testing.T, count int) func(*podruntime.Options) {
	dir := t.TempDir()
	library := filepath.Join(dir, "libcuda.so")
	spec := fmt.Sprintf(`cdiVersion: 0.5.0
kind: nvidia.com/gpu
containerEdits:
  env: [DRIVER=1]
  deviceNodes: [{path: /dev/nvidiactl, type: c, major: 60, minor: 255}]
  mounts: [{hostPath: %q, containerPath: /driver/libcuda.so, options: [ro, bind]}]
  hooks: [{hookName: createContainer, path: /bin/sh, args: [sh, -c, 'printf hooked 1<>%s']}]
devices:
- {name: all, containerEdits: {env: [ALL=1]}}
`, library, library)
	for i := range count {
		for _, name := range []string{fmt.Sprint(i), fmt.Sprint("GPU-", i)} {
			spec += fmt.Sprintf("- {name: %q, containerEdits: {deviceNodes: [{path: /dev/nvidia%d, type: c, major: 60, minor: %[2]d}]}}\n", name, i)
		}
	}
	testbed.Must(t, os.WriteFile(library, nil, 0o644))
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "nvidia.yaml"), []byte(spec), 0o644))
	if got := gpu.Count([]string{dir}); got != count {
		t.Errorf("%d GPUs are counted as %d", count, got)
	}
	return func(o *podruntime.Options) { o.DeviceSpecs = []string{dir, filepath.Join(dir, "absent")} }
}

func (s *stage) gpuUser(name string, gpus int64, then string) corev1.Container {
	c := corev1.Container{Name: name, Image: s.registry.Host + "/busybox:1", Command: []string{
		"sh", "-c", `cd /dev; for d in nvidia*; do cat $d 2>&1 | grep -q "No such device" && printf "$d "; done; ` +
			`echo $DRIVER $(cat /driver/* 2>/dev/null);` + then,
	}}
	if gpus > 0 {
		c.Resources.Limits = corev1.ResourceList{podspec.GPU: *resource.NewQuantity(gpus, resource.DecimalSI)}
	}
	return c
}

func TestContainersThatRunTogetherHaveGPUsOfTheirOwn(t *testing.T) {
	t.Parallel()
	s := newStage(t, withGPUs(t, 4))
	spec := s.define(corev1.RestartPolicyNever, s.gpuUser("one", 1, ""),
		s.gpuUser("none", 0, "mknod gpu c 60 0; cat gpu 2>&1 | grep -o 'not permitted'"), s.gpuUser("two", 2, ""))
	spec.InitContainers = []corev1.Container{s.gpuUser("first", 4, ""), s.gpuUser("sidecar", 1, "sleep 1000"), s.gpuUser("second", 1, "")}
	spec.InitContainers[1].RestartPolicy, spec.TerminationGracePeriodSeconds = new(corev1.ContainerRestartPolicyAlways), new(int64(1))
	s.start()
	s.wantOutput("none", "\nnot permitted\n")
	for name, devices := range map[string]string{
		"first": "nvidia0 nvidia1 nvidia2 nvidia3", "sidecar": "nvidia0", "second": "nvidia1", "one": "nvidia1", "two": "nvidia2 nvidia3",
	} {
		s.wantPrinted(name, 0, devices+" nvidiactl 1 hooked\n")
	}
}

func TestAPodNeverRunsWithoutItsGPUs(t *testing.T) {
	t.Parallel()
	for has, adjust := range []func(*podruntime.Options){func(*podruntime.Options) {}, withGPUs(t, 1)} {
		s := newStage(t, adjust)
		s.define(corev1.RestartPolicyNever, s.gpuUser("a", 1, ""), s.gpuUser("b", 1, ""))
		err := s.runtime.Start(t.Context(), s.workload)
		if fault.ClassOf(err) != fault.Permanent || s.runtime.Has(s.workload.Claim) {
			t.Fatalf("got %v", err)
		}
		wantContains(t, err.Error(), fmt.Sprint("needs 2, and this cell has drivers for ", has), "nvidia-ctk")
	}
}
