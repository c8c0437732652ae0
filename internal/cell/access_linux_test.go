package cell_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/cell"
	"github.com/cellactor/cellactor/internal/cell/cgroup"
	"github.com/cellactor/cellactor/internal/testbed"
	"github.com/cellactor/cellactor/internal/workload"
)

func (b *bench) shell(name, script string) corev1.Container {
	if b.registry.Requests("PUT /v2/busybox") == 0 {
		b.registry.PushBusybox(b.T)
	}
	return corev1.Container{Name: name, Image: b.registry.Host + "/busybox:1", Command: []string{"sh", "-c", script}}
}

func (b *bench) exec(ctx context.Context, script string, stdio workload.Stdio) (int, error) {
	return b.runtime.Exec(ctx, b.workload.Claim, "main", []string{"sh", "-c", script}, stdio)
}

func (b *bench) mustExec(script string) string {
	b.Helper()
	var stdout, stderr strings.Builder
	if code, err := b.exec(b.Context(), script, workload.Stdio{Stdout: &stdout, Stderr: &stderr}); code != 0 || err != nil {
		b.Fatalf("%s: code %d, %v: %s", script, code, err, &stderr)
	}
	return stdout.String()
}

// A gate is a writer that does something before its first write.
type gate struct {
	first func()
	once  sync.Once
	text  strings.Builder
}

func (g *gate) Write(data []byte) (int, error) {
	g.once.Do(g.first)
	return g.text.Write(data)
}

func TestExec(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	c := b.shell("main", "sleep 1000")
	c.Env, c.WorkingDir = []corev1.EnvVar{{Name: "A", Value: "a"}}, "/srv"
	b.run(never, c, b.container("gone"))
	b.awaitSummary("Running running Completed:0")

	var stdout, stderr bytes.Buffer
	code, err := b.exec(t.Context(), "echo $A $PWD >&2; cat; exit 3", workload.Stdio{Stdin: strings.NewReader(seq(300000)), Stdout: &stdout, Stderr: &stderr})
	if code != 3 || err != nil || stdout.String() != seq(300000) || stderr.String() != "a /srv\n" {
		t.Errorf("code %d, %v, %d bytes and %q", code, err, stdout.Len(), &stderr)
	}
	if got := b.mustExec("tail -f /dev/null & echo left"); got != "left\n" {
		t.Errorf("a command that leaves a child printed %q", got)
	}

	sizes := make(chan commands.WindowSize, 1)
	screen := &gate{first: func() { sizes <- commands.WindowSize{Width: 90, Height: 30} }}
	code, err = b.exec(t.Context(), `stty size; until [ "$(stty size)" = "30 90" ]; do sleep 0.01; done; echo $TERM >&2`,
		workload.Stdio{Stdout: screen, TTY: true, Size: commands.WindowSize{Width: 80, Height: 24}, Resize: sizes})
	if code != 0 || err != nil || screen.text.String() != "24 80\r\nxterm\r\n" {
		t.Errorf("on a terminal: code %d, %v, %q", code, err, &screen.text)
	}

	ctx, cancel := context.WithCancel(t.Context())
	if _, err := b.exec(ctx, "sleep 77 & echo up; wait", workload.Stdio{Stdout: &gate{first: cancel}, Stderr: io.Discard}); !errors.Is(err, context.Canceled) {
		t.Errorf("after a cancel: %v", err)
	}
	testbed.Eventually(t, "the command and its child are gone", func() bool { return !strings.Contains(b.mustExec("ps"), "sleep 77") })

	for container, want := range map[string]string{"main": `"nosuch": executable file not found`, "gone": "is not running", "other": `no container "other"`} {
		_, err := b.runtime.Exec(t.Context(), b.workload.Claim, container, []string{"nosuch"}, workload.Stdio{Stdout: io.Discard, Stderr: io.Discard})
		wantContains(t, fmt.Sprint(err), want)
	}
}

func TestAttach(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	once, terminal := b.shell("once", "cat; exit 4"), b.shell("terminal", "read word; stty size; exit $word")
	once.Stdin, once.StdinOnce, terminal.Stdin, terminal.TTY = true, true, true, true
	b.run(never, once, terminal, b.shell("closed", "cat; sleep 1000"))
	b.awaitSummary("Running running running running")
	attach := func(container, input string, tty bool) string {
		var out strings.Builder
		code, err := b.runtime.Attach(t.Context(), b.workload.Claim, container, workload.Stdio{
			Stdin: strings.NewReader(input), Stdout: &out, Stderr: io.Discard, TTY: tty, Size: commands.WindowSize{Width: 80, Height: 24},
		})
		return fmt.Sprintf("%d %v %q", code, err, &out)
	}
	wantContains(t, attach("once", "hello", false), `4 <nil> "hello"`)
	wantContains(t, attach("terminal", "5\n", true), `5 <nil> "5\r\n24 80\r\n"`)
	wantContains(t, attach("closed", "", false), "stdin: true")
	b.awaitSummary("Running Error:4 Error:5 running")
	b.wantPrinted("terminal", 0, "5\r\n24 80\r\n")
}

func TestASlowAttachHoldsUpNothingAndIsToldWhatItMissed(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	const total = 20 << 20
	c := b.shell("main", fmt.Sprintf("read go; head -c %d /dev/zero", total))
	c.Stdin = true
	b.run(never, c)
	b.awaitSummary("Running running")
	stdout := &gate{first: func() { b.awaitSummary("Succeeded Completed:0") }}
	var stderr strings.Builder
	_, err := b.runtime.Attach(t.Context(), b.workload.Claim, "main", workload.Stdio{Stdin: strings.NewReader("\n"), Stdout: stdout, Stderr: &stderr})
	testbed.Must(t, err)
	if stdout.text.Len() > 5<<20 {
		t.Errorf("%d bytes were kept for the session", stdout.text.Len())
	}
	wantContains(t, stderr.String(), fmt.Sprintf("skipped %d bytes", total-stdout.text.Len()))
}

func TestDialReachesThePodsLoopback(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.run(never, b.container("main", "serve 127.0.0.1:80 hello", "print up", "trap"))
	b.awaitPrinted("main", "up")
	conn, err := b.runtime.Dial(t.Context(), b.workload.Claim, 80)
	testbed.Must(t, err)
	defer conn.Close()
	if said, err := io.ReadAll(conn); string(said) != "hello\n" {
		t.Errorf("got %q, %v", said, err)
	}
	_, err = b.runtime.Dial(t.Context(), b.workload.Claim, 81)
	wantContains(t, fmt.Sprint(err), "port 81", "refused")
}

func TestUsage(t *testing.T) {
	testbed.NeedRoot(t)
	b := newBench(t)
	b.run(never, b.shell("busy", "while :; do :; done"), b.container("big", "fill 30 /dev/shm/data", "print up", "trap"), b.container("gone"))
	b.awaitSummary("Running running running Completed:0")
	b.awaitPrinted("big", "up")
	usage, err := b.runtime.Usage(t.Context(), b.workload.Claim)
	if err != nil || len(usage) != 2 || usage[0].NanoCPU <= usage[1].NanoCPU || usage[0].NanoCPU > 2e9 || usage[1].MemoryBytes < 30<<20 {
		t.Errorf("got %+v, %v", usage, err)
	}
}

func TestUsageWithoutACgroupSaysSo(t *testing.T) {
	b := newBench(t, func(o *cell.Options) { o.Cgroup = cgroup.Group{} })
	b.run(never, b.container("main", "trap"))
	b.awaitSummary("Running running")
	_, err := b.runtime.Usage(t.Context(), b.workload.Claim)
	wantContains(t, fmt.Sprint(err), "no cgroup")
}
