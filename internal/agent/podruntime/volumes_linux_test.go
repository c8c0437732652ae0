package podruntime_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestNestedMountsAndFSGroup(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.put(configMap("c"), "a=A", "b=B")
	s.apply(`securityContext: {runAsUser: 1000, fsGroup: 2000},
		volumes: [{name: work}, {name: ram, emptyDir: {medium: Memory}}, {name: c, configMap: {name: c, defaultMode: 256}}]`,
		s.shell("main", `env: [{name: D, value: dyn}], volumeMounts: [
			{name: ram, mountPath: /c/in/ram}, {name: work, mountPath: /c/in, subPathExpr: x/$(D)}, {name: c, mountPath: /c/copy, subPath: a},
			{name: c, mountPath: /c}, {name: work, mountPath: /work, readOnly: true}]`,
			"touch /c/in/f /c/in/ram/g; stat -Lc '%n %a %g' /work /work/x/dyn /work/x/dyn/f /c/in/ram /c/b; cat /c/copy /c/b"))
	s.wantOutput("main", "/work 2777 2000\n/work/x/dyn 2777 2000\n/work/x/dyn/f 644 2000\n/c/in/ram 3777 2000\n/c/b 440 2000\nAB")
}

func TestASubPathCannotLeaveItsVolume(t *testing.T) {
	t.Parallel()
	s, outside := newStage(t), t.TempDir()
	at := func(name, subPath string) string {
		return s.shell(name, `env: [{name: UP, value: ..}], volumeMounts: [{name: work, mountPath: /w, `+subPath+`}]`, "cat /w")
	}
	plant := s.shell("plant", "volumeMounts: [{name: work, mountPath: /w}]",
		"cd /w; ln -s "+outside+" absolute; ln -s ../.. relative; mkdir d; echo inside >d/f; ln -s d/f inner")
	s.apply("volumes: [{name: work}], initContainers: ["+plant+"]", at("inner", "subPath: inner"), at("a", "subPath: absolute"),
		at("b", "subPath: absolute/new"), at("c", "subPath: relative"), at("d", "subPathExpr: $(UP)"), at("e", "subPathExpr: $(UNSET)"))
	s.awaitSummary("Pending Completed:0" + strings.Repeat(" CreateContainerConfigError", 5))
	s.wantPrinted("inner", 0, "inside\n")
	if made, err := os.ReadDir(outside); err != nil || len(made) > 0 {
		t.Errorf("outside the volume: %v, %v", made, err)
	}
}

func TestHostPaths(t *testing.T) {
	t.Parallel()
	s, host := newStage(t), t.TempDir()
	s.put(configMap("nudge"), "a=1")
	s.apply(strings.ReplaceAll(`volumes: [{name: dir, hostPath: {path: HOST/a/b, type: DirectoryOrCreate}},
		{name: file, hostPath: {path: HOST/f, type: FileOrCreate}},
		{name: late, hostPath: {path: HOST/late, type: File}}, {name: device, hostPath: {path: /dev/null, type: CharDevice}}]`, "HOST", host),
		s.shell("main", `envFrom: [{configMapRef: {name: nudge}}],
			volumeMounts: [{name: dir, mountPath: /d, subPath: c}, {name: file, mountPath: /f},
			{name: late, mountPath: /late, readOnly: true, recursiveReadOnly: Enabled}, {name: device, mountPath: /null}]`,
			"cat /late | tee /f /d/copy /null; touch /late 2>/dev/null || echo read-only"))
	s.awaitWaiting("ContainerCreating", "hostPath type check failed: "+host+"/late is not a file")
	testbed.Must(t, os.WriteFile(host+"/late", []byte("text\n"), 0o644))
	s.put(configMap("nudge"), "a=2")
	s.wantOutput("main", "text\nread-only\n")
	s.remove()
	for _, name := range []string{"/f", "/a/b/c/copy"} {
		if got, err := os.ReadFile(host + name); string(got) != "text\n" {
			t.Errorf("after the pod has gone, %s holds %q (%v)", name, got, err)
		}
	}
}

func TestMountsPropagateBetweenContainers(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.apply("volumes: [{name: work}]",
		s.shell("reader", "volumeMounts: [{name: work, mountPath: /w, mountPropagation: HostToContainer}]",
			"touch /w/up; until [ -e /w/m/f ]; do sleep 0.01; done; stat -fc %T /w/m"),
		s.shell("mounter", "securityContext: {privileged: true}, volumeMounts: [{name: work, mountPath: /w, mountPropagation: Bidirectional}]",
			"until [ -e /w/up ]; do sleep 0.01; done; mkdir /w/m; mount -t tmpfs none /w/m; touch /w/m/f"))
	s.wantOutput("reader", "tmpfs\n")
}

func TestAPodThatOutgrowsADiskVolumeIsEvicted(t *testing.T) {
	t.Parallel()
	s := newStage(t, func(o *podruntime.Options) { o.FirstBackOff = 10 * time.Millisecond })
	s.apply("volumes: [{name: fits, emptyDir: {sizeLimit: 2Mi}}, {name: small, emptyDir: {sizeLimit: 1Mi}}]",
		s.shell("main", "volumeMounts: [{name: fits, mountPath: /a}, {name: small, mountPath: /b}]",
			"head -c 1500000 /dev/zero >/a/f; ln /a/f /a/g; truncate -s 1G /a/sparse; cp /a/f /b/f; sleep 1000"))
	status := s.await("it ends", final)
	const want = `Failed Evicted Usage of EmptyDir volume "small" exceeds the limit "1Mi".`
	if got := fmt.Sprint(status.Phase, " ", status.Reason, " ", status.Message); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
