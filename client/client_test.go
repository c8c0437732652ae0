package client_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// start gives a client of a real controller, whose cells are fake.
func start(t *testing.T) (context.Context, *client.Client) {
	t.Helper()
	dir := controllertest.Start(t)
	url, err := os.ReadFile(dir.URL())
	testbed.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	c, err := client.Connect(client.Config{URL: strings.TrimSpace(string(url)), SeedFile: dir.AdminKey()})
	testbed.Must(t, err)
	t.Cleanup(c.Close)
	return ctx, c
}

func job(name string, command ...string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "app:1", Command: command}},
		},
	}
}

func create(ctx context.Context, t *testing.T, c *client.Client, pod *corev1.Pod) commands.Get {
	t.Helper()
	reply, err := c.CreatePod(ctx, pod, client.WriteOptions{})
	testbed.Must(t, err)
	return commands.Get{Namespace: reply.Namespace, Name: reply.Name, UID: reply.UID}
}

func remove(ctx context.Context, t *testing.T, c *client.Client, pod commands.Get) {
	t.Helper()
	_, err := c.DeletePod(ctx, commands.Delete{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
	testbed.Must(t, err)
}

func TestAPodFromCreationToItsHistory(t *testing.T) {
	ctx, c := start(t)
	pod := create(ctx, t, c, job("a.b", "echo", "hello"))
	if _, err := c.CreatePod(ctx, job("a.b"), client.WriteOptions{}); commands.CodeOf(err) != commands.AlreadyExists {
		t.Errorf("a second create gave %v", err)
	}
	read := func(follow bool) {
		t.Helper()
		var text []byte
		for piece, err := range c.Output(ctx, pod, client.OutputOptions{Container: "main", Follow: follow}) {
			testbed.Must(t, err)
			text = append(text, piece.Data...)
		}
		if string(text) != "hello\n" {
			t.Errorf("the output is %q", text)
		}
	}
	read(true)
	remove(ctx, t, c, pod)
	for _, err := range c.Track(ctx, pod) {
		testbed.Must(t, err)
	}
	read(false)

	var history events.List
	for commit, err := range c.Log(ctx, client.LogOptions{Entity: events.PodKey("default", "a.b")}) {
		testbed.Must(t, err)
		history = append(history, commit.Events...)
	}
	if len(history) == 0 || events.TypeOf(history[0]) != "PodCreated" || history[len(history)-1] != (events.PodDeleted{}) {
		t.Errorf("the history is %v", history)
	}
	for _, err := range c.Log(ctx, client.LogOptions{Entity: events.PodKey("default", "*")}) {
		if commands.CodeOf(err) != commands.Invalid {
			t.Fatalf("a wildcard as a name gave %v", err)
		}
	}
}

func TestTrackAsksNothingForEachPod(t *testing.T) {
	const count = 40
	ctx, c := start(t)
	var pods []commands.Get
	for i := range count {
		pods = append(pods, create(ctx, t, c, job(fmt.Sprint("job-", i), "exit", fmt.Sprint(i))))
	}
	before := c.Conn().Stats().OutMsgs
	finished := map[string]bool{}
	for state, err := range c.Track(ctx, pods...) {
		testbed.Must(t, err)
		if state.Stage != commands.StageFinished {
			continue
		}
		if want := fmt.Sprint("job-", state.ExitCodes["main"]); state.Name != want {
			t.Errorf("%s ended as %+v", state.Name, state)
		}
		finished[state.Name] = true
		if len(finished) == count {
			break
		}
	}
	if sent := c.Conn().Stats().OutMsgs - before; sent > count/4 {
		t.Errorf("tracking %d pods took %d requests", count, sent)
	}
}

func TestTrackKnowsAPodWhoseNameWasTakenAgain(t *testing.T) {
	ctx, c := start(t)
	first := create(ctx, t, c, job("web", "serve"))
	remove(ctx, t, c, first)
	create(ctx, t, c, job("web", "serve"))
	var stages []commands.Stage
	for state, err := range c.Track(ctx, first) {
		testbed.Must(t, err)
		stages = append(stages, state.Stage)
	}
	if !slices.Equal(stages, []commands.Stage{commands.StageDeleted}) {
		t.Errorf("saw the stages %v", stages)
	}
}

func TestTrackRefusesAPodWithNoUID(t *testing.T) {
	ctx, c := start(t)
	pod := create(ctx, t, c, job("web", "serve"))
	pod.UID = ""
	var last error
	for _, last = range c.Track(ctx, pod) {
		break
	}
	if commands.CodeOf(last) != commands.Invalid {
		t.Errorf("got %v", last)
	}
}

func TestWatchKeepsToItsSelection(t *testing.T) {
	ctx, c := start(t)
	web := job("web", "serve")
	web.Labels = map[string]string{"app": "web"}
	for pods, err := range c.WatchPods(ctx, client.Selection{Namespace: "default", LabelSelector: "app=web"}) {
		testbed.Must(t, err)
		if len(pods) == 0 {
			create(ctx, t, c, job("other", "serve"))
			create(ctx, t, c, web)
		}
		for _, pod := range pods {
			switch stage := client.PodStage(pod); {
			case pod.Name != "web":
				t.Errorf("saw %s", pod.Name)
			case stage == commands.StageRunning:
				remove(ctx, t, c, client.TargetOf(pod))
			case stage == commands.StageDeleted:
				return
			}
		}
	}
}

func TestWatchSeesANodeEnd(t *testing.T) {
	ctx, c := start(t)
	pod := create(ctx, t, c, job("web", "serve"))
	removed := false
	for nodes, err := range c.WatchNodes(ctx, client.Selection{}) {
		testbed.Must(t, err)
		for _, node := range nodes {
			switch stage := client.NodeStage(node); {
			case stage == commands.StageClaimed && !removed:
				remove(ctx, t, c, pod)
				removed = true
			case stage == commands.StageTerminated:
				return
			}
		}
	}
}

func TestFollowingTheLogSurvivesAReconnect(t *testing.T) {
	ctx, c := start(t)
	pod := create(ctx, t, c, job("web", "serve"))
	var last uint64
	for commit, err := range c.Log(ctx, client.LogOptions{Follow: true}) {
		testbed.Must(t, err)
		last++
		if commit.Seq != last {
			t.Fatalf("got commit %d, want %d", commit.Seq, last)
		}
		if last == 1 {
			testbed.Must(t, c.Conn().ForceReconnect())
			remove(ctx, t, c, pod)
		}
		if slices.ContainsFunc(commit.Events, func(e events.Event) bool { return events.TypeOf(e) == "PodDeleted" }) {
			return
		}
	}
	t.Error("the log ended")
}

func TestALongListComesInPages(t *testing.T) {
	const count = 520
	ctx, c := start(t)
	var applies errgroup.Group
	applies.SetLimit(32)
	classes := client.Objects{Client: c, Kind: events.KindPriorityClass, New: func() metav1.Object { return &schedulingv1.PriorityClass{} }}
	var want []string
	for i := range count {
		want = append(want, fmt.Sprintf("class-%03d", i))
		class := &schedulingv1.PriorityClass{
			TypeMeta: metav1.TypeMeta{APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass"}, ObjectMeta: metav1.ObjectMeta{Name: want[i]},
		}
		applies.Go(func() error {
			_, err := classes.Apply(ctx, class, client.WriteOptions{})
			return err
		})
	}
	testbed.Must(t, applies.Wait())
	var names []string
	pages := 0
	for objects, err := range classes.Pages(ctx, client.Selection{}) {
		testbed.Must(t, err)
		pages++
		for _, object := range objects {
			names = append(names, object.GetName())
		}
	}
	if pages != 2 || !slices.Equal(names, want) {
		t.Errorf("%d pages have %v", pages, names)
	}
}
