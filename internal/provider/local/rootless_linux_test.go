package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/uuid"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const plainUID = 60123

// A plainUser runs controllers without root, with only chosen programs on PATH.
type plainUser struct {
	*testing.T
	site
}

func newPlainUser(t *testing.T, subordinate string, programs ...string) plainUser {
	testbed.NeedRoot(t)
	// Like many a home directory, this one has flags that a user namespace cannot lift.
	home, err := os.MkdirTemp("/tmp", "cellactor-home")
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, os.RemoveAll(home)) })
	mountForTest(t, home, home, "", unix.MS_BIND)
	testbed.Must(t, unix.Mount("", home, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV, ""))
	u := plainUser{t, site(home)}
	testbed.Must(t, errors.Join(os.Chown(home, plainUID, plainUID), os.Mkdir(u.path("bin"), 0o755)))

	u.install("test", "/proc/self/exe")
	u.install("runc", testbed.NeedProgram(t, "runc"))
	for _, name := range programs {
		testbed.Must(t, os.Symlink(testbed.NeedProgram(t, name), u.path("bin/"+name)))
	}
	testbed.Cover(t, "/etc/passwd", fmt.Sprintf("root:x:0:0::/root:/bin/sh\nplain:x:%d:%[1]d::%s:/bin/sh\n", plainUID, home))
	if subordinate != "" {
		testbed.Cover(t, "/etc/subuid", subordinate)
		testbed.Cover(t, "/etc/subgid", subordinate)
	}
	return u
}

func mountForTest(t *testing.T, source, path, kind string, flags uintptr) {
	t.Helper()
	testbed.Must(t, unix.Mount(source, path, kind, flags, ""))
	t.Cleanup(func() { testbed.Must(t, unix.Unmount(path, unix.MNT_DETACH)) })
}

// install copies a program from where only root may be able to reach it.
func (u plainUser) install(name, from string) {
	program, err := os.ReadFile(from)
	testbed.Must(u, err)
	testbed.Must(u, os.WriteFile(u.path("bin/"+name), program, 0o755))
}

func (u plainUser) controller(verb, id string) string {
	u.Helper()
	command := exec.Command(u.path("bin/test"), "controller", string(u.site), verb, id)
	command.Dir, command.Env = "/", []string{"PATH=" + u.path("bin")}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: plainUID, Gid: plainUID}}
	said, err := command.CombinedOutput()
	if err != nil {
		u.Fatalf("%s: %v\n%s", verb, err, said)
	}
	return string(said)
}

// runPod waits for the parts in the pod's journal, and then ends its cell.
func (u plainUser) runPod(containers []corev1.Container, parts ...string) {
	u.Helper()
	u.setPod(u.T, containers...)
	id := u.controller("launch", uuid.NewString())
	defer u.controller("terminate", id)
	u.awaitJournal(u.T, id, parts...)
	had := u.footprint(u.T, id)
	u.controller("terminate", id)
	had.wantNothingLeft(u.T)
}

func (u plainUser) wantSaid(text string, parts ...string) {
	u.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			u.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// pushOwned pushes an image with whiteouts, and a file that belongs to app.
func pushOwned(t *testing.T, registry *testbed.Registry, user string) string {
	owned := testbed.File("home/app/own", 0o600, "private\n")
	owned.Uid, owned.Gid = 1500, 1600
	return registry.Push(t, "owned:"+user, testbed.Image(t, v1.Config{Entrypoint: []string{"probe"}, User: user},
		testbed.ProbeLayer(t), testbed.WhiteoutLayer(t), testbed.Layer(t, owned)))
}

var workMounts = []corev1.VolumeMount{{Name: "work", MountPath: "/work"}, {Name: "work", MountPath: "/view", ReadOnly: true}}

func TestRootlessWithOneID(t *testing.T) {
	u := newPlainUser(t, "")
	registry := testbed.NewRegistry(t)
	u.runPod([]corev1.Container{
		{Name: "root", Image: pushOwned(t, registry, "root"), VolumeMounts: workMounts, Args: []string{
			"cat /home/app/own", "find /srv", "write /work/a", "try write /view/b", "serve :80 hi", "dial pod:80", "sleep 1h",
		}},
		{Name: "app", Image: pushOwned(t, registry, "app")},
	},
		"private\n/srv\n/srv/kept\n/srv/old\n/srv/old/b\nfailed\nhi\n",
		`app waits: CreateContainerConfigError: the user "app" is 1500:1600`,
	)
	said := u.controller("check", "")
	u.wantSaid(said, "containers can run only as their root", "pods have only loopback", "no memory cgroup")
	if strings.Contains(said, "Fatal:true") {
		t.Errorf("where containers run, a check is fatal:\n%s", said)
	}
}

func TestRootlessWithSubordinateIDs(t *testing.T) {
	u := newPlainUser(t, "other:100000:65536\nplain:300000:1000\n60123:500000:64536\n", "newuidmap", "newgidmap")
	u.runPod([]corev1.Container{{Name: "app", Image: pushOwned(t, testbed.NewRegistry(t), "app"), VolumeMounts: workMounts, Args: []string{
		"id", "cat /home/app/own", "write /home/app/own more", "write /work/a", "write /dev/stdout reopened",
		"cat /proc/sys/net/ipv4/ping_group_range", "sleep 1h",
	}}}, "1500 1600 [1600 1700]\nprivate\nreopened\n0\t65536\n")
	u.wantSaid(u.controller("check", ""), "{Name:subordinate IDs Found: Problem: Fix:")
}

func TestRootlessWithoutACgroupAPodStillHasALimitOnItsProcesses(t *testing.T) {
	u := newPlainUser(t, "")
	testbed.Must(t, os.WriteFile(u.path("max-processes"), []byte("80"), 0o644))
	u.runPod([]corev1.Container{{Name: "main", Image: testbed.NewRegistry(t).PushProbe(t), Args: []string{
		"spawn 10", "try spawn 80", "sleep 1h",
	}}}, "spawned\nfailed\n")
}

func TestRootlessNetwork(t *testing.T) {
	for _, carrier := range []string{"pasta", "slirp4netns"} {
		t.Run(carrier, func(t *testing.T) {
			u := newPlainUser(t, "", carrier)
			offerTun(t)
			testbed.NewOutside(t)
			testbed.ServeDNS(t, "127.0.0.1")
			testbed.Cover(t, "/etc/resolv.conf", "nameserver 127.0.0.1\n")
			port := testbed.ServePeers(t, "127.0.0.1")

			published := []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
			u.runPod([]corev1.Container{{Name: "main", Image: testbed.NewRegistry(t).PushProbe(t), Ports: published, Args: []string{
				"serve :80 itself", "dial " + testbed.HostAddress + ":8080", "dial far.test:80", "try dial " + testbed.OutsideLinkLocal + ":80",
				"try dial 127.0.0.1:" + port, "try dial 10.213.0.2:" + port, "print done", "sleep 1h",
			}}}, "itself\n"+testbed.HostAddress+"\nfailed\nfailed\nfailed\ndone\n")
			u.wantSaid(u.controller("check", ""), "{Name:pod network Found: Problem: Fix:")
		})
	}
}
