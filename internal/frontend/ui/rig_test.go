package ui

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/nats-io/nkeys"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

// A rig is a real controller, whose cells are fake, and a client of it.
type rig struct {
	testing.TB
	client     *client.Client
	controller *controller.Controller
	dir        atomic.Pointer[datadir.Dir]
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t}
	r.start(controllertest.Options(t))
	return r
}

func (r *rig) start(options controller.Options) {
	r.controller = controllertest.Run(r, options)
	r.dir.Store(&options.Dir)
	config, err := r.locate()
	must(r, err)
	r.client, err = client.Connect(config)
	must(r, err)
	r.Cleanup(r.client.Close)
}

// as gives a rig whose client is a new operator.
func (r *rig) as(user string) *rig {
	key, err := nkeys.CreateUser()
	must(r, err)
	public, err := key.PublicKey()
	must(r, err)
	seed, err := key.Seed()
	must(r, err)
	_, err = r.client.AddUser(r.Context(), events.User{Name: user, Key: public, Role: events.Operator})
	must(r, err)
	config, err := r.locate()
	must(r, err)
	config.SeedFile = filepath.Join(r.TempDir(), "user.nk")
	must(r, os.WriteFile(config.SeedFile, seed, 0o600))
	other := &rig{TB: r.TB}
	other.client, err = client.Connect(config)
	must(r, err)
	r.Cleanup(other.client.Close)
	return other
}

func (r *rig) locate() (client.Config, error) {
	dir := r.dir.Load()
	url, err := os.ReadFile(dir.URL())
	if err == nil && len(url) == 0 {
		err = client.ErrNoController
	}
	return client.Config{URL: strings.TrimSpace(string(url)), SeedFile: dir.AdminKey()}, err
}

func (r *rig) history(c *client.Client) (archive.Joined, error) {
	return archive.Joined{Stream: c, Remote: c, Dir: r.dir.Load().Archives()}, nil
}

// serve gives a server that has read the log.
func (r *rig) serve() *Server {
	s, err := Listen(Options{
		Listen: "127.0.0.1:0", Locate: r.locate, History: r.history, MaxCommits: DefaultMaxCommits, Warn: func(string) {},
	})
	must(r, err)
	inBackground(r, s.Serve)
	await(r, s, "the log is read", func(now snapshot) bool { return now.link != nil })
	return s
}

func inBackground(t testing.TB, run func(context.Context) error) {
	ended := make(chan error, 1)
	go func() { ended <- run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("the server ended with %v", err)
		}
	})
}

func await(t testing.TB, s *Server, what string, holds func(snapshot) bool) (now snapshot) {
	t.Helper()
	testbed.Eventually(t, what, func() bool {
		now, _ = s.board.read()
		return holds(now)
	})
	return now
}

// task is a pod that ends if its command is "exit N" or "echo WORDS", and otherwise runs on.
func task(path string, command ...string) *corev1.Pod {
	namespace, name, _ := strings.Cut(path, "/")
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "app:1", Command: command}},
		},
	}
}

func labelled(pod *corev1.Pod, set labels.Set) *corev1.Pod {
	pod.Labels = set
	return pod
}

// run creates a pod, and waits until it is in a stage.
func (r *rig) run(pod *corev1.Pod, stage commands.Stage) commands.Get {
	r.Helper()
	reply, err := r.client.CreatePod(r.Context(), pod, client.WriteOptions{})
	must(r, err)
	target := commands.Get{Namespace: reply.Namespace, Name: reply.Name, UID: reply.UID}
	r.reach(target, stage)
	return target
}

func (r *rig) remove(pod commands.Get) {
	r.Helper()
	_, err := r.client.DeletePod(r.Context(), commands.Delete{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
	must(r, err)
	r.reach(pod, commands.StageDeleted)
}

func (r *rig) reach(target commands.Get, stage commands.Stage) {
	r.Helper()
	testbed.Eventually(r, target.Name+" is "+string(stage), func() bool {
		pod, err := r.client.Pod(r.Context(), target)
		return err == nil && client.PodStage(pod) == stage
	})
}

// live gives the log a pod that runs, one that failed, and two of one name, of which the first is deleted.
func (r *rig) live() {
	r.remove(r.run(task("ci/build", "echo", "first"), commands.StageFinished))
	r.run(task("shop/web"), commands.StageRunning)
	r.run(task("ci/lint", "exit", "3"), commands.StageFinished)
	r.run(task("ci/build", "echo", "second"), commands.StageFinished)
}

func (r *rig) commits() (all []*audit.Commit) {
	for commit, err := range audit.Commits(r.Context(), r.client, client.LogOptions{}) {
		must(r, err)
		all = append(all, commit)
	}
	return all
}

func send(t testing.TB, method, url, host string) (status int, header http.Header, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	must(t, err)
	request.Host = host
	response, err := http.DefaultTransport.RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, response.Header, string(data)
}

// fetch decodes an answer.
func fetch[T any](t testing.TB, url string) (answer T) {
	t.Helper()
	status, _, body := send(t, http.MethodGet, url, "")
	if status != http.StatusOK {
		t.Fatalf("got %d: %s", status, body)
	}
	must(t, json.Unmarshal([]byte(body), &answer))
	return answer
}

// lastOf gives the last message of a stream that ends.
func lastOf[T any](t testing.TB, url string) (last T) {
	t.Helper()
	socket, _, err := websocket.Dial(t.Context(), url, nil) //nolint:bodyclose // Dial closes it.
	must(t, err)
	defer socket.CloseNow()
	for {
		var next T
		err := wsjson.Read(t.Context(), socket, &next)
		if websocket.CloseStatus(err) == websocket.StatusNormalClosure {
			return last
		}
		must(t, err)
		last = next
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
