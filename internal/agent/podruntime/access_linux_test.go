package podruntime_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func (b *bench) shell(name, script string) corev1.Container {
	if b.registry.Requests("PUT /v2/busybox") == 0 {
		b.registry.PushBusybox(b.T)
	}
	return corev1.Container{Name: name, Image: b.registry.Host + "/busybox:1", Command: []string{"sh", "-c", script}}
}

func (b *bench) exec(ctx context.Context, script string, stdio workload.Stdio) (int, error) {
	return b.runtime.Exec(ctx, b.workload.Claim, "main", workload.Command{Args: []string{"sh", "-c", script}}, stdio)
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
	code, err := b.exec(t.Context(), "echo $A $PWD >&2; cat; exit 3",
		workload.Stdio{Stdin: strings.NewReader(seq(300000)), Stdout: &stdout, Stderr: &stderr})
	if code != 3 || err != nil || stdout.String() != seq(300000) || stderr.String() != "a /srv\n" {
		t.Errorf("code %d, %v, %d bytes and %q", code, err, stdout.Len(), &stderr)
	}
	if got := b.mustExec("tail -f /dev/null & echo left"); got != "left\n" {
		t.Errorf("a command that leaves a child printed %q", got)
	}

	var late gate
	late.first = func() { b.mustExec("sleep 2") }
	_, err = b.exec(t.Context(), "echo first; head -c 3000000 /dev/zero &", workload.Stdio{Stdout: &late, Stderr: io.Discard})
	if err != nil || late.text.Len() != 3000006 {
		t.Errorf("a slow reader got %d bytes of a child's output, and %v", late.text.Len(), err)
	}

	sizes := make(chan commands.WindowSize, 1)
	screen := &gate{first: func() { sizes <- commands.WindowSize{Width: 90, Height: 30} }}
	code, err = b.exec(t.Context(), `stty size; until [ "$(stty size)" = "30 90" ]; do sleep 0.01; done; echo $TERM >&2`,
		workload.Stdio{Stdout: screen, TTY: true, Size: commands.WindowSize{Width: 80, Height: 24}, Resize: sizes})
	if code != 0 || err != nil || screen.text.String() != "24 80\r\nxterm\r\n" {
		t.Errorf("on a terminal: code %d, %v, %q", code, err, &screen.text)
	}

	ctx, cancel := context.WithCancel(t.Context())
	if _, err := b.exec(ctx, "sleep 77 & echo up; wait", workload.Stdio{Stdout: &gate{first: cancel}, Stderr: io.Discard}); !errors.Is(err,
		context.Canceled) {
		t.Errorf("after a cancel: %v", err)
	}
	testbed.Eventually(t, "the command and its child are gone", func() bool { return !strings.Contains(b.mustExec("ps"), "sleep 77") })

	for container, want := range map[string]string{"main": `"nosuch": executable file not found`, "gone": "is not running",
		"other": `no container "other"`} {
		_, err := b.runtime.Exec(t.Context(), b.workload.Claim, container, workload.Command{Args: []string{"nosuch"}},
			workload.Stdio{Stdout: io.Discard, Stderr: io.Discard})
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
	attach := func(container string, input io.Reader, tty bool) string {
		var out strings.Builder
		code, err := b.runtime.Attach(t.Context(), b.workload.Claim, container, workload.Stdio{
			Stdin: input, Stdout: &out, Stderr: io.Discard, TTY: tty, Size: commands.WindowSize{Width: 80, Height: 24},
		})
		return fmt.Sprintf("%d %v %q", code, err, &out)
	}
	wantContains(t, attach("once", strings.NewReader("hello"), false), `4 <nil> "hello"`)
	keyboard, idle := io.Pipe()
	defer idle.Close()
	wantContains(t, attach("terminal", io.MultiReader(strings.NewReader("5\n"), keyboard), true), `5 <nil> "5\r\n24 80\r\n"`)
	wantContains(t, attach("closed", strings.NewReader(""), false), "stdin: true")
	b.awaitSummary("Running Error:4 Error:5 running")
	b.wantPrinted("terminal", 0, "5\r\n24 80\r\n")
}

func TestAnAttachEndsWithItsInputAndLeavesTheContainersOpen(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	c := b.shell("main", "exec sh")
	c.Stdin = true
	b.run(never, c)
	b.awaitSummary("Running running")
	for _, step := range []string{"one", "two"} {
		stdio := workload.Stdio{Stdin: strings.NewReader("echo " + step + "\n"), Stdout: io.Discard, Stderr: io.Discard}
		if code, err := b.runtime.Attach(t.Context(), b.workload.Claim, "main", stdio); code != 0 || err != nil {
			t.Fatalf("the attach ended with %d, %v", code, err)
		}
		b.awaitPrinted("main", step)
	}
}

// floodFor attaches to a container that prints a lot once it is told to. pause runs at the first output.
func (b *bench) floodFor(ctx context.Context, bytes int, pause func()) (got, code int, err error) {
	c := b.shell("main", fmt.Sprintf("echo before; read go; head -c %d /dev/zero; exit 3", bytes))
	c.Stdin, c.StdinOnce = true, true
	b.run(never, c)
	b.awaitPrinted("main", "before")
	stdout := &gate{first: pause}
	code, err = b.runtime.Attach(ctx, b.workload.Claim, "main", workload.Stdio{
		Stdin: strings.NewReader("\n"), Stdout: stdout, Stderr: io.Discard,
		Joined: func(at output.Place) {
			if want := (output.Place{Run: output.Run{Attempt: attempt}, Offset: int64(len("before\n"))}); at != want {
				b.Errorf("the attach starts at %s, want %s", at, want)
			}
		},
	})
	return stdout.text.Len(), code, err
}

func TestASlowAttachHoldsItsContainerUpAndMissesNothing(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	const total = 20 << 20
	got, code, err := b.floodFor(t.Context(), total, func() {
		b.mustExec("sleep 1; pidof head")
	})
	if got != total || code != 3 || err != nil {
		t.Errorf("got %d bytes, the code %d and %v", got, code, err)
	}
}

func TestAReaderThatHasVanishedHoldsUpNothing(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	ctx, vanish := context.WithCancel(t.Context())
	_, _, err := b.floodFor(ctx, 20<<20, func() {
		vanish()
		b.awaitSummary("Failed Error:3")
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the attach ended with %v", err)
	}
}

func TestAPausedReaderCannotKeepAPodFromBeingStopped(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	_, code, err := b.floodFor(t.Context(), 20<<20, func() {
		b.runtime.Stop(b.workload.Claim, 0)
		b.awaitSummary("Failed Error:137")
	})
	if code != 137 || err != nil {
		t.Errorf("the attach ended with %d, %v", code, err)
	}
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
	t.Parallel()
	b := newBench(t, func(o *podruntime.Options) { o.Cgroup = cgroup.Group{} })
	b.run(never, b.container("main", "trap"))
	b.awaitSummary("Running running")
	_, err := b.runtime.Usage(t.Context(), b.workload.Claim)
	wantContains(t, fmt.Sprint(err), "no cgroup")
}

func TestAnInputThatBreaksOffKillsOnlyWhereItMustBeWhole(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	whole, plain := b.shell("main", "cat; exit 0"), b.shell("plain", "cat; exit 0")
	whole.Stdin, whole.StdinOnce, plain.Stdin, plain.StdinOnce = true, true, true, true
	b.run(never, whole, plain)
	b.awaitSummary("Running running running")
	stdio := workload.Stdio{Stdin: iotest.ErrReader(io.ErrClosedPipe), Stdout: io.Discard, Stderr: io.Discard}
	if code, err := b.exec(t.Context(), "cat; exit 0", stdio); code != 137 {
		t.Errorf("the exec ended with %d, %v", code, err)
	}
	for _, name := range []string{"main", "plain"} {
		stdio.WholeInput = name == "main"
		_, err := b.runtime.Attach(t.Context(), b.workload.Claim, name, stdio)
		testbed.Must(t, err)
	}
	b.awaitSummary("Failed Error:137 Completed:0")
}
