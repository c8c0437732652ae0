package local

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cellactor/cellactor/internal/agent/podruntime/runc"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider"
)

// launch runs a pod, whose spec may name the probe's image as IMAGE, until its journal has the parts.
func (u plainUser) launch(text string, parts ...string) (id string) {
	u.Helper()
	var spec corev1.PodSpec
	testbed.Must(u, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "IMAGE", testbed.NewRegistry(u).PushProbe(u))), &spec))
	u.setSpec(u.T, spec)
	id = u.controller("launch", uuid.NewString())
	u.Cleanup(func() { u.controller("terminate", id) })
	u.awaitJournal(u.T, id, parts...)
	return id
}

func answerAt(address string) string {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return "refused"
	}
	defer conn.Close()
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func TestARootlessHostPortEndsWithItsAgent(t *testing.T) {
	u := newPlainUser(t, "")
	id := u.launch(`containers: [{name: main, image: "IMAGE", ports: [{containerPort: 80, hostPort: 8080}], `+
		`args: ["serve :80 hi", print up, sleep 1h]}]`, "up\n")
	if got := answerAt("127.0.0.1:8080"); got != "hi\n" {
		t.Errorf("the host port answers %q", got)
	}
	testbed.Must(t, unix.Kill(u.agentPID(t, id), unix.SIGKILL))
	testbed.Eventually(t, "the port is closed", func() bool { return answerAt("127.0.0.1:8080") == "refused" })
}

func TestRootlessOnTheHostsNetwork(t *testing.T) {
	u := newPlainUser(t, "")
	testbed.Must(t, os.WriteFile(u.path("note"), []byte("noted\n"), 0o644))
	u.launch(`{hostNetwork: true, hostIPC: true, volumes: [{name: home, hostPath: {path: `+string(u.site)+`}}], containers: [{
		name: main, image: "IMAGE", volumeMounts: [{name: home, mountPath: /note, subPath: note, readOnly: true}],
		args: ["serve 127.0.0.1:8080 hi", cat /note, cat /sys/class/net/lo/ifindex, sleep 1h]}]}`, "noted\n1\n")
	if got := answerAt("127.0.0.1:8080"); got != "hi\n" {
		t.Errorf("the pod answers %q", got)
	}
}

func TestWithoutCgroupsAContainerStillTakesItsProcessesWithIt(t *testing.T) {
	u, registry := newPlainUser(t, ""), testbed.NewRegistry(t)
	registry.PushBusybox(t)
	shell := func(name, script string) string {
		return fmt.Sprintf(`{name: %s, image: "%s/busybox:1", command: [sh, -c, %q]}`, name, registry.Host, script)
	}
	u.launch("{shareProcessNamespace: true, initContainers: ["+shell("first", "sleep 1000 & echo $! >/dev/shm/pid")+"], containers: ["+
		shell("second", "pid=$(cat /dev/shm/pid); while [ -e /proc/$pid ]; do sleep 0.01; done; echo gone")+"]}", "gone\n")
}

func TestARootlessPodThatIsLockedDown(t *testing.T) {
	if runc.CheckSeccomp() != nil {
		testbed.Missing(t, "a runc with seccomp")
	}
	u := newPlainUser(t, "plain:300000:65536\n", "newuidmap", "newgidmap")
	u.launch(`{shareProcessNamespace: true,
		securityContext: {runAsUser: 7, fsGroup: 9, seccompProfile: {type: RuntimeDefault},
			sysctls: [{name: net.ipv4.tcp_fin_timeout, value: "11"}]},
		volumes: [{name: about, downwardAPI: {defaultMode: 256, items: [{path: account, fieldRef: {fieldPath: spec.serviceAccountName}}]}}],
		containers: [{name: main, image: "IMAGE", securityContext: {readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}},
			volumeMounts: [{name: about, mountPath: /about}, {name: work, mountPath: /about/work, subPath: a/b}],
			args: [id, cat /about/account, cat /proc/1/comm, cat /proc/sys/net/ipv4/tcp_fin_timeout, write /about/work/f, try write /tmp/f]}]}`,
		"7 0 [0 9]\ndefaultpause\n11\nfailed\n", "main ended: Completed")
	u.wantSaid(u.controller("check", ""), "MaxUID:65536", "LeastHostPort:1024", "privileged:without root")
}

func TestHostPIDIsRefusedEvenForRoot(t *testing.T) {
	if _, p := newSite(t); p.Traits().Refused[provider.HostPID] == "" {
		t.Error("a pod would be shown the cell's processes for the host's")
	}
}
