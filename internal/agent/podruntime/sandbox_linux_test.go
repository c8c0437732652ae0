package podruntime_test

import (
	"archive/tar"
	"io"
	"net"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestContainersShareTheSandbox(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	namespaces := []string{"readlink /proc/self/ns/ipc", "readlink /proc/self/ns/uts"}
	spec := b.define(never,
		b.container("server", append(namespaces, "serve :80 hi", "write /dev/shm/up", "trap")...),
		b.container("client",
			append(namespaces, "await /dev/shm/up", "dial localhost:80", "hostname", "cat /etc/hostname", "lookup box", "readlink /proc/self")...),
	)
	spec.Hostname = "box"
	b.start()
	address := b.awaitSummary("Running running Completed:0").PodIP
	b.awaitPrinted("server", "uts")
	b.wantPrinted("client", 0, b.join("server", b.runID("server", 0))+"hi\nbox\nbox\n"+address+"\n1\n")

	conn, err := net.Dial("tcp", address+":80")
	testbed.Must(t, err)
	defer conn.Close()
	if answer, _ := io.ReadAll(conn); string(answer) != "hi\n" {
		t.Errorf("the host got %q from the pod", answer)
	}
}

func TestVolumes(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	main := b.container("main", "write /work/a text", "cat /view/a", "try write /view/b", "fill 1 /work/small/fits",
		"try fill 2 /work/small/big")
	main.VolumeMounts = []corev1.VolumeMount{{Name: "small", MountPath: "/work/small"}, {Name: "work", MountPath: "view", ReadOnly: true}}
	spec := b.define(never, main)
	small := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("2Mi"))}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "small", VolumeSource: corev1.VolumeSource{EmptyDir: small}})
	b.start()
	b.awaitSummary("Succeeded Completed:0")
	b.wantPrinted("main", 0, "text\nfailed\nfailed\n")
}

func TestTheImagesSettingsApply(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	b := newBench(t)
	main := b.container("main", "id", "pwd", "env HOME", "env FROM_IMAGE", "env SHADOWED", "env HOSTNAME", "print $(SHADOWED)",
		"write /dev/stdout reopened", "write /work/mine", "write /tmp/mine", "try write /srv/theirs", "find /srv")
	main.Env = []corev1.EnvVar{{Name: "SHADOWED", Value: "pod"}}
	main.Image = b.registry.Push(t, "app:1", testbed.Image(t, v1.Config{
		Entrypoint: []string{"probe"}, User: "app", WorkingDir: "/srv", Env: []string{"FROM_IMAGE=image", "SHADOWED=image"},
	}, testbed.ProbeLayer(t), testbed.WhiteoutLayer(t)))
	b.run(never, main)
	b.awaitSummary("Succeeded Completed:0")
	b.wantPrinted("main", 0, "1500 1600 [1600 1700]\n/srv\n/home/app\nimage\npod\nweb\npod\nreopened\nfailed\n"+
		"/srv\n/srv/kept\n/srv/old\n/srv/old/b\n")
}

func TestAContainerHasOnlyTheUsualPowers(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	b := newBench(t)
	denied := testbed.Entry{Header: tar.Header{Typeflag: tar.TypeChar, Name: "fuse", Mode: 0o666, Devmajor: 10, Devminor: 229}}
	powers := b.container("powers", "cat /proc/self/status")
	denials := b.container("denials", "write /proc/sys/kernel/hostname x")
	devices := b.container("devices", "cat /proc/keys", "cat /fuse")
	devices.Image = b.registry.Push(t, "devices:1",
		testbed.Image(t, v1.Config{Entrypoint: []string{"probe"}}, testbed.ProbeLayer(t), testbed.Layer(t, denied)))
	b.run(never, powers, denials, devices)
	b.awaitSummary("Failed Completed:0 Error:1 Error:1")
	wantContains(t, b.join("powers", b.runID("powers", 0)), "CapEff:\t00000000a80425fb", "CapBnd:\t00000000a80425fb")
	wantContains(t, b.join("denials", b.runID("denials", 0)), "read-only file system")
	b.wantPrinted("devices", 0, "cat /fuse: open /fuse: operation not permitted\n")
}

func limited(c corev1.Container, name corev1.ResourceName, limit string) corev1.Container {
	c.Resources.Limits = corev1.ResourceList{name: resource.MustParse(limit)}
	return c
}

func TestLimits(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	b := newBench(t)
	if !b.options.Cgroup.Memory || !b.options.Cgroup.CPU {
		testbed.Missing(t, "memory and CPU cgroups")
	}
	quota, want := []string{"cat /sys/fs/cgroup/cpu/cpu.cfs_quota_us", "cat /sys/fs/cgroup/cpu/cpu.shares"}, "50000\n512\n"
	if b.options.Cgroup.Unified {
		quota, want = []string{"cat /sys/fs/cgroup/cpu.max"}, "50000 100000\n"
	}
	b.run(never,
		limited(b.container("greedy", "fill 200 /dev/null"), corev1.ResourceMemory, "40Mi"),
		limited(b.container("modest", "fill 5 /dev/null"), corev1.ResourceMemory, "40Mi"),
		limited(b.container("slow", quota...), corev1.ResourceCPU, "500m"),
	)
	b.awaitSummary("Failed OOMKilled:137 Completed:0 Completed:0")
	b.wantPrinted("slow", 0, want)
}

func TestALimitThatCannotBeHonouredIsNotIgnored(t *testing.T) {
	t.Parallel()
	b := newBench(t, func(o *podruntime.Options) { o.Cgroup.Memory, o.Cgroup.CPU = false, false })
	b.run(never, limited(b.container("a"), corev1.ResourceMemory, "40Mi"), limited(b.container("b"), corev1.ResourceCPU, "1"))
	status := b.awaitSummary("Pending" + strings.Repeat(" CreateContainerConfigError", 2))
	wantContains(t, status.ContainerStatuses[0].State.Waiting.Message, "resources.limits.memory")
	wantContains(t, status.ContainerStatuses[1].State.Waiting.Message, "resources.limits.cpu")
}

func TestBusyboxRuns(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	b := newBench(t)
	b.registry.PushBusybox(t)
	b.run(never,
		corev1.Container{Name: "default", Image: b.registry.Host + "/app:1"},
		corev1.Container{Name: "shell", Image: b.registry.Host + "/app", Command: []string{"sh", "-c", "id >/dev/stdout"}},
	)
	b.awaitSummary("Succeeded Completed:0 Completed:0")
	b.wantPrinted("default", 0, "entry default\n")
	b.wantPrinted("shell", 0, "uid=1500(app) gid=1600(app) groups=1600(app),1700(extra)\n")
}
