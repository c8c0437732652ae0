package keeper

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/cell"
	"github.com/cellactor/cellactor/internal/cell/cgroup"
	"github.com/cellactor/cellactor/internal/cell/network"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/output"
	"github.com/cellactor/cellactor/internal/testbed"
	"github.com/cellactor/cellactor/internal/workload"
)

func TestMain(m *testing.M) { os.Exit(testbed.Isolate(m)) }

var claim = events.Claim{Namespace: "default", Pod: "web", UID: "u", Slot: "workload"}

// A rig runs keepers with real containers, in the test's own process.
type rig struct {
	*testing.T
	dir      string
	keepers  sync.WaitGroup
	launches int
}

func newRig(t *testing.T) *rig {
	testbed.NeedContainers(t)
	r := &rig{T: t, dir: filepath.Join(t.TempDir(), strings.Repeat("too-long-for-a-socket", 6))}
	t.Cleanup(r.keepers.Wait)
	return r
}

func (r *rig) launch(h home, o Options) (<-chan error, error) {
	r.launches++
	r.keepers.Go(func() {
		unlock, err := h.lock(r.Context(), keeperEnd)
		if err != nil {
			r.Error(err)
			return
		}
		defer unlock()
		name := "cellactor-test-" + uuid.NewString()
		group := cgroup.Find().Child(name)
		err = keep(r.Context(), h, o.Build, func(observer workload.Observer) (keptRuntime, error) {
			return cell.New(cell.Options{
				Dir: h.file("pods"), Images: h.file("images"), Name: name, Cgroup: group, Network: network.Routed, Observer: observer, Log: o.Log,
			})
		})
		if err := errors.Join(err, group.Remove()); err != nil {
			r.Error(err)
		}
	})
	return make(chan error), nil
}

// An agent is a client, and the observer that it serves.
type agent struct {
	*Client
	leave func()

	mu     sync.Mutex
	status corev1.PodStatus
}

func (r *rig) join(build string) *agent {
	r.Helper()
	client, err := open(r.Context(), Options{Dir: r.dir, Build: build, Log: slog.New(slog.DiscardHandler)}, r.launch)
	testbed.Must(r, err)
	ctx, cancel := context.WithCancel(r.Context())
	served := make(chan error)
	a := &agent{Client: client, leave: sync.OnceFunc(func() {
		cancel()
		testbed.Must(r, <-served)
		client.Close()
	})}
	go func() { served <- client.Serve(ctx, a) }()
	r.Cleanup(a.leave)
	return a
}

func (a *agent) Status(_ events.Claim, status corev1.PodStatus) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.status = status
}

func (*agent) Output(context.Context, events.Claim, output.Chunk) error { return nil }

func (*agent) Values(_ context.Context, _ events.Claim, key events.Key, known uint64) (workload.Values, error) {
	return workload.Values{Revision: known + 1, Found: true, Data: map[string][]byte{"key": []byte(key.String())}}, nil
}

func (r *rig) await(a *agent, phase corev1.PodPhase) {
	r.Helper()
	testbed.Eventually(r, "the pod is "+string(phase), func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.status.Phase == phase
	})
}

func (r *rig) run(a *agent, script string) {
	r.Helper()
	registry := testbed.NewRegistry(r)
	registry.PushBusybox(r)
	testbed.Must(r, a.Start(r.Context(), workload.Workload{Claim: claim, Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{
			{Name: "main", Image: registry.Host + "/busybox:1", Command: []string{"sh", "-c", script}, Stdin: true},
		}},
	}}))
	r.await(a, corev1.PodRunning)
}

func TestAKeeperGivesWayToAnotherBuildOnlyWhenIdle(t *testing.T) {
	r := newRig(t)
	old := r.join("old")
	r.run(old, "sleep 1000")
	old.leave()

	upgraded := r.join("new")
	r.await(upgraded, corev1.PodRunning)
	if !upgraded.Has(claim) || r.launches != 1 {
		t.Fatalf("the pod is gone, after %d launches", r.launches)
	}
	upgraded.Stop(claim, 0)
	r.await(upgraded, corev1.PodFailed)
	testbed.Must(t, upgraded.Remove(t.Context(), claim))
	upgraded.leave()

	again := r.join("new")
	testbed.Must(t, again.Check())
	if again.Has(claim) || r.launches != 2 {
		t.Errorf("the old keeper stayed, after %d launches", r.launches)
	}
}

func TestAnotherProtocolIsRefusedByNumber(t *testing.T) {
	r := newRig(t)
	a := r.join("old")
	conn, err := net.DialUnix("unix", nil, a.home.socket(keeperEnd))
	testbed.Must(t, err)
	defer conn.Close()
	l := &line{UnixConn: conn}
	testbed.Must(t, sendJSON(l, frameCall, call{Version: version + 1, Op: opCheck}))
	if _, err := l.awaitAnswer(nil); fault.ClassOf(err) != fault.Cell || !strings.Contains(err.Error(), "protocol 2") {
		t.Errorf("got %v", err)
	}
	if err := a.Pull(t.Context(), "Not An Image"); fault.ClassOf(err) != fault.Permanent {
		t.Errorf("an error's class was lost: %v", err)
	}
}

func TestValuesWaitForAnAgent(t *testing.T) {
	r := newRig(t)
	h, err := openHome(r.dir)
	testbed.Must(t, err)
	key := events.SecretKey("default", "db")
	brief, cancel := context.WithTimeout(t.Context(), 2*retryAfter)
	defer cancel()
	if _, err := newObserver(h).Values(brief, claim, key, 0); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("without an agent: %v", err)
	}
	got := make(chan workload.Values)
	go func() {
		values, _ := newObserver(h).Values(t.Context(), claim, key, 4)
		got <- values
	}()
	r.join("")
	if values := <-got; values.Revision != 5 || string(values.Data["key"]) != key.String() {
		t.Errorf("got %v with %q", values, values.Data)
	}
}

func TestSessionsPassThroughTheKeeper(t *testing.T) {
	r := newRig(t)
	a := r.join("")
	r.run(a, "nc -ll -p 80 -e cat & read word; echo got $word; exit 4")
	exec := func(ctx context.Context, script string, stdio workload.Stdio) (int, error) {
		return a.Exec(ctx, claim, "main", []string{"sh", "-c", script}, stdio)
	}

	input := bytes.Repeat([]byte("0123456789"), 500_000)
	var stdout, stderr bytes.Buffer
	code, err := exec(t.Context(), "cat; echo done >&2; exit 3", workload.Stdio{Stdin: bytes.NewReader(input), Stdout: &stdout, Stderr: &stderr})
	if code != 3 || err != nil || !bytes.Equal(stdout.Bytes(), input) || stderr.String() != "done\n" {
		t.Errorf("cat: code %d, %v, %d bytes and %q", code, err, stdout.Len(), &stderr)
	}

	sizes := make(chan commands.WindowSize, 1)
	sizes <- commands.WindowSize{Width: 90, Height: 30}
	if code, err := exec(t.Context(), `until [ "$(stty size)" = "30 90" ]; do sleep 0.01; done`, workload.Stdio{Stdout: io.Discard, TTY: true, Resize: sizes}); code != 0 || err != nil {
		t.Errorf("resize: code %d, %v", code, err)
	}

	// The command reads none of its input, which must not hide the hang-up.
	quiet := workload.Stdio{Stdout: io.Discard, Stderr: io.Discard}
	sleeps := func() bool {
		code, err := exec(t.Context(), "pidof sleep", quiet)
		testbed.Must(t, err)
		return code == 0
	}
	ctx, hangUp := context.WithCancel(t.Context())
	go exec(ctx, "exec sleep 1000", workload.Stdio{Stdin: bytes.NewReader(input), Stdout: io.Discard, Stderr: io.Discard}) //nolint:errcheck // It is cancelled.
	testbed.Eventually(t, "the command runs", sleeps)
	hangUp()
	testbed.Eventually(t, "the command is killed", func() bool { return !sleeps() })

	conn, err := a.Dial(t.Context(), claim, 80)
	testbed.Must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "echo")
	testbed.Must(t, errors.Join(err, conn.(*net.TCPConn).CloseWrite(), conn.SetDeadline(time.Now().Add(testbed.Patience))))
	if echoed, err := io.ReadAll(conn); string(echoed) != "echo" {
		t.Errorf("the pod answered %q, %v", echoed, err)
	}

	stdout.Reset()
	if code, err := a.Attach(t.Context(), claim, "main", workload.Stdio{Stdin: strings.NewReader("it\n"), Stdout: &stdout, Stderr: io.Discard}); code != 4 || stdout.String() != "got it\n" {
		t.Errorf("attach: code %d, %v, %q", code, err, &stdout)
	}
}
