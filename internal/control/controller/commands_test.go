package controller_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

// intercept lets f answer, in the product's stead, the messages of type M for
// which it returns an error.
func intercept[M reactor.Message](f func(M) error) func(*setup) {
	return func(o *setup) {
		o.Intercept = func(next controller.Outside) controller.Outside {
			return func(ctx context.Context, request reactor.Request) (reactor.Result, error) {
				if message, ok := request.Message.(M); ok {
					if err := f(message); err != nil {
						return nil, err
					}
				}
				return next(ctx, request)
			}
		}
	}
}

// heldUntil loses every message of type M until open is set.
func heldUntil[M reactor.Message](open *atomic.Bool) func(*setup) {
	return intercept(func(M) error {
		if open.Load() {
			return nil
		}
		return fault.New(fault.Unreachable, "held by the test")
	})
}

func TestABarePublishRunsAPodAndItsStatesArePublished(t *testing.T) {
	r := start(t)
	states := r.subscribe("cell.state.pod.default.a_b")
	testbed.Must(t, r.conn.Publish(commands.CreatePod, []byte(manifest("name: a.b", "Never", "exit, '7'"))))

	var story []string
	var last commands.PodState
	for last.Stage != commands.StageFinished {
		state := next[commands.PodState](r, states)
		if state.Seq <= last.Seq || (state.Stage == commands.StageWaiting && state.Reason == "") {
			t.Errorf("%+v follows %+v", state, last)
		}
		last = state
		if state.Stage != commands.StageStarting { // A quick report overtakes that one.
			story = append(story, fmt.Sprint(state.Phase, "/", state.Stage))
		}
	}
	want := []string{"Pending/Waiting", "Pending/Dispatching", "Running/Running", "Failed/Releasing", "Failed/Finished"}
	if diff := cmp.Diff(want, slices.Compact(story)); diff != "" || last.ExitCodes["main"] != 7 {
		t.Errorf("the last state is %+v\n%s", last, diff)
	}
	if first := r.commits()[0]; first.By != "admin" || first.Cause != "request:cell.cmd.pod.create" || first.UID != last.UID {
		t.Errorf("the first commit is %+v", first)
	}
	if nodes := r.nodes(); len(nodes) != 0 {
		t.Errorf("%d cells are left", len(nodes))
	}
}

func TestBadInputIsRefusedByFieldAndWritesNothing(t *testing.T) {
	r := start(t)
	huge := strings.Replace(job("a"), "image: app", "image: app, resources: {requests: {cpu: '1000'}}", 1)
	for _, c := range []struct {
		code                 commands.Code
		subject, body, field string
	}{
		{commands.Invalid, commands.CreatePod, `{"apiVersion": `, ""},
		{commands.Invalid, commands.CreatePod, "", ""},
		{commands.Invalid, commands.CreatePod, job("'a.*'"), "metadata.name"},
		{commands.Invalid, commands.CreatePod, job("a") + "  replicas: 2\n", "spec.replicas"},
		{commands.Invalid, commands.CreatePod, job("good") + "---\n" + job("Bad"), "metadata.name"},
		{commands.Invalid, commands.CreatePod, job("twice") + "---\n" + job("twice"), "metadata.name"},
		{commands.Invalid, commands.CreatePod, huge, "spec.containers[0].resources.requests"},
		{
			commands.Invalid, commands.CreatePod, job("a, annotations: {cellactor/instance-type: 'c6*'}"),
			"metadata.annotations[cellactor/instance-type]",
		},
		{commands.TooLarge, commands.CreatePod, job("a") + "#" + strings.Repeat("x", 512<<10), ""},
		{commands.NotFound, commands.UpdatePod, job("absent"), ""},
		{commands.NotFound, commands.DeletePod, `{"name": "absent"}`, ""},
		{commands.Invalid, commands.DeletePod, `{}`, "name"},
		{commands.Invalid, commands.DeletePod, `{"name": ">"}`, "name"},
		{commands.Invalid, commands.DeletePod, `{"name": "a", "namespace": "*"}`, "namespace"},
		{commands.Invalid, commands.DeletePod, `{"name": "a", "grace": 1}`, "grace"},
		{commands.Invalid, commands.DeletePod, `{"name": "a", "gracePeriodSeconds": -1}`, "gracePeriodSeconds"},
		{commands.Invalid, commands.Down, `{"only": "a"}`, "only"},
		{commands.Invalid, "cell.cmd.pod.restart", `{}`, ""},
		{commands.NotFound, commands.GetPod, `{"name": "absent"}`, ""},
		{commands.Invalid, commands.ListPods, `{"labelSelector": "a b c"}`, "labelSelector"},
	} {
		if got := r.refuse(c.code, c.subject, c.body, commands.HeaderMessageID, "id"); got.Field != c.field {
			t.Errorf("%s %.80q blames %q (%s), want %q", c.subject, c.body, got.Field, got.Message, c.field)
		}
	}
	r.accept(commands.CreatePod, job("dry"), strings.ToLower(commands.HeaderDryRun), "true")
	if n := r.logLength(); n != 0 {
		t.Errorf("the log has %d commits", n)
	}
}

func TestARefusalWithoutAReplySubjectIsPublishedWithoutTheBody(t *testing.T) {
	r := start(t)
	refusals := r.subscribe("cell.refused.pod.create")
	testbed.Must(t, r.conn.Publish(commands.CreatePod, []byte(manifest("name: Bad", "Never", "hunter2"))))
	if reply := next[commands.Reply](r, refusals); reply.Error.Field != "metadata.name" || strings.Contains(reply.Error.Message, "hunter2") {
		t.Errorf("got %+v", reply.Error)
	}
}

func TestARepeatGetsTheFirstAnswerAcrossARestart(t *testing.T) {
	r := start(t)
	generated := manifest("generateName: job-", "Never", "echo")
	first := r.accept(commands.CreatePod, generated, commands.HeaderMessageID, "1")
	other := r.accept(commands.CreatePod, generated, commands.HeaderMessageID, "2")
	if !regexp.MustCompile(`^job-[a-z0-9]{5}$`).MatchString(first.Name) || other.Name == first.Name {
		t.Fatalf("the names are %q and %q", first.Name, other.Name)
	}
	named := r.accept(commands.CreatePod, job("named"), commands.HeaderMessageID, "3")
	r.await(named, commands.StageFinished)
	deleted := r.accept(commands.DeletePod, "name: named", commands.HeaderMessageID, "4")
	r.await(named, commands.StageDeleted)
	successor := r.accept(commands.CreatePod, job("named"))
	unchanged := r.accept(commands.UpdatePod, job("named"), commands.HeaderMessageID, "5")
	r.accept(commands.UpdatePod, job("named, labels: {a: b}"))

	for range 2 {
		again := []commands.Reply{
			r.accept(commands.CreatePod, generated, commands.HeaderMessageID, "1"),
			r.accept(commands.CreatePod, job("named"), commands.HeaderMessageID, "3"),
			r.accept(commands.DeletePod, "name: named", commands.HeaderMessageID, "4"),
			r.accept(commands.UpdatePod, job("named"), commands.HeaderMessageID, "5"),
		}
		if diff := cmp.Diff([]commands.Reply{first, named, deleted, unchanged}, again); diff != "" {
			t.Error(diff)
		}
		if pod := r.await(successor, commands.StageFinished); pod.Labels["a"] != "b" {
			t.Errorf("the labels are %v", pod.Labels)
		}
		r.restart()
	}
	if created := eventsOf[events.PodCreated](r, ""); len(created) != 4 {
		t.Errorf("%d pods were created, want 4", len(created))
	}
}

func TestANameIsTakenUntilItsCellIsGoneAndAUIDRunsOnce(t *testing.T) {
	var terminating atomic.Bool
	r := start(t, heldUntil[protocol.TerminateMachine](&terminating))
	own := service("web, uid: mine")
	created := r.accept(commands.CreatePod, own)
	r.await(created, commands.StageRunning)
	r.refuse(commands.AlreadyExists, commands.CreatePod, service("web"))
	r.refuse(commands.Conflict, commands.DeletePod, "{name: web, uid: other}")

	r.accept(commands.DeletePod, "{name: web, uid: mine}")
	r.awaitPod(created, "stopped", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	r.refuse(commands.Unavailable, commands.CreatePod, service("web"))
	terminating.Store(true)
	r.await(created, commands.StageDeleted)
	if refusal := r.refuse(commands.AlreadyExists, commands.CreatePod, own); refusal.Field != "metadata.uid" {
		t.Errorf("got %v", refusal)
	}
	r.accept(commands.CreatePod, service("web"))
}

func TestAPodDeletedInMidDispatchLeavesItsSuccessorAlone(t *testing.T) {
	held, arrived := make(chan struct{}), make(chan struct{})
	var first atomic.Bool
	r := start(t, intercept(func(protocol.Start) error {
		if !first.Swap(true) {
			close(arrived)
			<-held
		}
		return nil
	}))
	old := r.accept(commands.CreatePod, service("web"))
	<-arrived
	r.accept(commands.DeletePod, "name: web")
	r.await(old, commands.StageDeleted)
	successor := r.accept(commands.CreatePod, service("web"))
	close(held)

	pod := r.await(successor, commands.StageRunning)
	if nodes := r.nodes(); len(nodes) != 1 || nodes[0].Name != pod.Spec.NodeName || pod.DeletionTimestamp != nil {
		t.Errorf("the successor is %+v, among %d nodes", pod.ObjectMeta, len(nodes))
	}
	for _, commit := range r.commits() {
		if commit.Seq > successor.Seq && commit.UID == old.UID {
			t.Errorf("commit %d is about the old pod", commit.Seq)
		}
	}
}

func TestSeveralPodsInOneCommandAndListsInPages(t *testing.T) {
	r := start(t)
	var documents, want, got []string
	for i := range 7 {
		documents = append(documents, job(fmt.Sprintf("p%d, labels: {odd: '%d'}", i, i%2)))
		if i%2 == 0 {
			want = append(want, fmt.Sprint("p", i))
		}
	}
	if reply := r.accept(commands.CreatePod, strings.Join(documents, "---\n")); len(reply.Items) != 7 || reply.Items[6].Name != "p6" {
		t.Fatalf("got %+v", reply)
	}
	for token, pages := "", 1; ; pages++ {
		page := decode[corev1.PodList](r,
			r.request(commands.ListPods, fmt.Sprintf(`{"labelSelector": "odd=0", "limit": 3, "continue": %q}`, token)))
		for _, pod := range page.Items {
			got = append(got, pod.Name)
		}
		if token = page.Continue; token == "" {
			if !slices.Equal(got, want) || pages != 2 {
				t.Errorf("%d pages held %v, want 2 with %v", pages, got, want)
			}
			return
		}
	}
}

func TestAReplayGivesTheStateThatTheControllerHeld(t *testing.T) {
	r := start(t, func(o *setup) { o.Config.Limits.MaxCells = 1 })
	r.await(r.accept(commands.CreatePod, job("done")), commands.StageFinished)
	r.await(r.accept(commands.CreatePod, manifest("name: failed, namespace: ci", "Never", "exit, '3'")), commands.StageFinished)
	r.await(r.accept(commands.CreatePod, service("running")), commands.StageRunning)
	waiting := r.accept(commands.CreatePod, job("waiting"))
	r.awaitPod(waiting, "held back", func(pod *corev1.Pod) bool { return pod.Status.Reason == "MaxCells" })

	// The running pod's fake cell goes with the controller, which takes some heartbeats to notice.
	r.options.Config.Health.Heartbeat.Duration *= 1000
	r.options.Config.Health.UnknownAfter.Duration *= 1000
	r.options.Config.Health.LostAfter.Duration *= 1000
	snapshot := func() string {
		return string(r.request(commands.ListPods, "").Data) + string(r.request(commands.ListNodes, "").Data)
	}
	before, length := snapshot(), r.logLength()
	r.restart()
	if diff := cmp.Diff(before, snapshot()); diff != "" || r.logLength() != length || !strings.Contains(before, `"running"`) {
		t.Errorf("the log grew from %d to %d\n%s", length, r.logLength(), diff)
	}
}

func TestDownLeavesOnlyTheLog(t *testing.T) {
	r := start(t)
	r.await(r.accept(commands.CreatePod, service("web")), commands.StageRunning)
	if remaining := r.accept(commands.Down, "").Remaining; remaining.Pods != 1 {
		t.Errorf("%+v remain", remaining)
	}
	r.refuse(commands.Unavailable, commands.CreatePod, job("late"))
	<-r.controller.Drained()
	r.restart()
	if pods := decode[corev1.PodList](r, r.request(commands.ListPods, "")); len(pods.Items)+len(r.nodes()) > 0 ||
		len(eventsOf[events.PodDeleted](r, "web")) != 1 {
		t.Errorf("%d pods and %d nodes are left", len(pods.Items), len(r.nodes()))
	}
}

func TestTheDataDirectoryIsPrivateAndHasOneController(t *testing.T) {
	r := start(t)
	entries, err := os.ReadDir(r.options.Dir.Keys())
	testbed.Must(t, err)
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s has the mode %v (%v)", entry.Name(), info.Mode(), err)
		}
	}
	if _, err := controller.Start(t.Context(), r.options.Options); !errors.Is(err, datadir.ErrInUse) ||
		!r.options.Dir.InUse() || len(entries) == 0 {
		t.Errorf("a second controller got %v; there are %d keys", err, len(entries))
	}
}

func TestATakenNameRefusesTheWholeManifestAndARepeatDoesNot(t *testing.T) {
	r := start(t)
	both := job("a") + "---\n" + manifest("generateName: b-", "Never", "echo")
	first := r.accept(commands.CreatePod, both, commands.HeaderMessageID, "1")
	if again := r.accept(commands.CreatePod, both, commands.HeaderMessageID, "1"); !cmp.Equal(first, again) {
		t.Errorf("the repeat got %+v, want %+v", again, first)
	}
	r.refuse(commands.AlreadyExists, commands.CreatePod, job("fresh")+"---\n"+job("a"))
	if created := eventsOf[events.PodCreated](r, ""); len(created) != 2 {
		t.Errorf("%d pods were created, want 2", len(created))
	}
}
