package controller_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const planted = "hunter2-planted-value"

func secret(name, rest string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\n%s\n", name, rest)
}

func (r *rig) requireNowhere(value string) {
	testbed.Must(r, filepath.WalkDir(string(r.options.Dir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, _ := os.ReadFile(path)
		if bytes.Contains(data, []byte(value)) || bytes.Contains(data, []byte(base64.StdEncoding.EncodeToString([]byte(value)))) {
			r.Errorf("%s holds the value", path)
		}
		return nil
	}))
}

func TestASecretIsRecordedWithoutItsValue(t *testing.T) {
	r := start(t)
	body := "apiVersion: v1\nkind: Secret\nmetadata: {name: db, labels: {a: b}, annotations: {copy: " +
		planted + "}}\nstringData: {password: " + planted + "}\n"
	created := r.accept(commands.ApplySecret, body, commands.HeaderMessageID, "1")
	same := r.accept(commands.ApplySecret, body)
	changed := r.accept(commands.ApplySecret, secret("db", "data: {password: eA==, user: eQ==}"))
	if !created.Created || !same.Unchanged || changed.Created || changed.Unchanged || changed.UID != created.UID {
		t.Errorf("the replies are %+v, %+v and %+v", created, same, changed)
	}
	testbed.Eventually(t, "the first values are erased", func() bool { return len(eventsOf[events.ValuesErased](r, "db")) == 1 })
	r.restart()
	if again := r.accept(commands.ApplySecret, body, commands.HeaderMessageID, "1"); !cmp.Equal(again, created) {
		t.Errorf("the repeat got %+v, want %+v", again, created)
	}
	shown := r.request(commands.GetSecret, "name: db")
	if got := decode[corev1.Secret](r, shown); len(got.Data) > 0 || got.Annotations[commands.KeysAnnotation] != "password,user" {
		t.Errorf("get shows %s", shown.Data)
	}
	r.refuse(commands.Invalid, commands.ApplySecret, string(shown.Data))
	if first := r.commits()[0]; first.By != "admin" || first.Kind != events.KindSecret {
		t.Errorf("the first commit is %+v", first)
	}
	r.requireNowhere(planted)
}

func TestBadValuesAreRefusedWithoutQuotingThem(t *testing.T) {
	r := start(t)
	r.accept(commands.ApplySecret, secret("fixed", "immutable: true\nstringData: {a: b}"))
	length := r.logLength()
	for body, field := range map[string]string{
		secret("a", "data: {password: "+planted+"}"):                 "data[password]",
		secret("a", "stringData: {password: [x, "+planted+"]}"):      "stringData[password]",
		secret("a", "stringData: {'../up': "+planted+"}"):            "data[../up]",
		secret("a", "stringdata: {password: "+planted+"}"):           "stringdata",
		secret("A", "stringData: {password: "+planted+"}"):           "metadata.name",
		secret("a", "type: kubernetes.io/dockerconfigjson"):          "data[.dockerconfigjson]",
		secret("fixed", "immutable: true\nstringData: {a: changed}"): "immutable",
		secret("fixed", "type: other\nstringData: {a: b}"):           "type",
		job("a"): "kind",
	} {
		if got := r.refuse(commands.Invalid, commands.ApplySecret, body); got.Field != field || strings.Contains(got.Message, planted) {
			t.Errorf("%q: got %s: %s, want a refusal of %s", body, got.Field, got.Message, field)
		}
	}
	// A parser takes this for an alias, and names it.
	refusals := r.subscribe("cell.refused.>")
	for _, subject := range []string{commands.ApplySecret, commands.CreatePod} {
		testbed.Must(t, r.conn.Publish(subject, []byte(secret("a", "stringData:\n  password: *"+planted))))
		if reply := next[commands.Reply](r, refusals); strings.Contains(reply.Error.Message, planted) {
			t.Errorf("everybody was told: %s", reply.Error.Message)
		}
	}
	if r.logLength() != length {
		t.Error("a refusal wrote to the log")
	}
}

func TestAConfigMapComesBackWholeUntilItIsDeleted(t *testing.T) {
	r := start(t)
	r.accept(commands.ApplyConfigMap, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a.b, namespace: ci, annotations: {n: o}}\n"+
		"data: {k: \"v\\n\"}\nbinaryData: {b: AP8=}\n")
	shown := r.request(commands.GetConfigMap, "{namespace: ci, name: a.b}")
	if got := decode[corev1.ConfigMap](r, shown); got.Data["k"] != "v\n" ||
		string(got.BinaryData["b"]) != "\x00\xff" || len(got.Annotations) != 1 {
		t.Errorf("get shows %s", shown.Data)
	}
	if !r.accept(commands.ApplyConfigMap, string(shown.Data)).Unchanged {
		t.Error("applying what get printed changed it")
	}
	if secrets := decode[corev1.SecretList](r, r.request(commands.ListSecrets, "")); len(secrets.Items) > 0 {
		t.Error("it is listed among the secrets")
	}
	r.accept(commands.DeleteConfigMap, "{namespace: ci, name: a.b}")
	r.refuse(commands.NotFound, commands.GetConfigMap, "{namespace: ci, name: a.b}")
	r.refuse(commands.NotFound, commands.DeleteConfigMap, "{namespace: ci, name: a.b}")
}

func TestAMissingOrWrongKeyStopsTheControllerButNotADown(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "key")
	r := start(t, func(o *setup) { o.Config.Secrets.KeyFile = keyFile })
	r.accept(commands.ApplySecret, secret("db", "stringData: {a: b}"))
	r.controller.Stop()
	for content, want := range map[string]string{"": "missing", "short": "hexadecimal", strings.Repeat("ab", 32) + "\r\n": "another key"} {
		os.Remove(keyFile)
		if content != "" {
			testbed.Must(t, os.WriteFile(keyFile, []byte(content), 0o600))
		}
		if _, err := controller.Start(t.Context(), r.options.Options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with the key %q: got %v, want %q", content, err, want)
		}
	}
	r.options.OnlyDown = true
	controllertest.Run(t, r.options.Options, r.options.Apply)
}

// A guest is a cell that the test plays by hand.
type guest struct {
	*rig
	conn  *nats.Conn
	claim events.Claim
}

// hostGuest has a pod dispatched to a guest, since no cell may be bought.
func hostGuest(t *testing.T, pod string) (guest, commands.Reply) {
	r := start(t, func(o *setup) { o.Config.Limits.MaxCells = 0 })
	created := r.accept(commands.CreatePod, pod)
	conn, err := r.joinAs("guest", newKey(t))
	testbed.Must(t, err)
	_, err = conn.Subscribe(agentrpc.Subject("guest", agentrpc.ToAgent, "*"),
		func(msg *nats.Msg) { agentrpc.Replier(msg)(protocol.AgentAnswer{Has: true}, nil) })
	testbed.Must(t, err)
	_, err = agentrpc.Request(t.Context(), conn, "guest", agentrpc.FromAgent, protocol.Heartbeat{Node: "guest"})
	testbed.Must(t, err)
	r.await(created, commands.StageStarting)
	return guest{r, conn, eventsOf[events.NodeChosen](r, "")[0].Claim}, created
}

func (g guest) fetch(kind events.Kind, name string, known uint64) (workload.Values, error) {
	return agentrpc.RequestValues(g.Context(), g.conn, agentrpc.Fetch{Claim: g.claim, Kind: kind, Name: name, Known: known})
}

func (g guest) report(revision uint64, phase corev1.PodPhase, state corev1.ContainerState) {
	status := corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: state}}}
	_, err := agentrpc.Request(g.Context(), g.conn, "guest", agentrpc.FromAgent,
		protocol.Report{Claim: g.claim, Revision: revision, Status: status})
	testbed.Must(g, err)
}

var usesSecret = strings.Replace(job("web"), "image: app", "image: app, envFrom: [{secretRef: {name: db}}]", 1)

func TestACellGetsOnlyWhatItsPodNeedsAndHearsOfChanges(t *testing.T) {
	g, _ := hostGuest(t, usesSecret)
	g.accept(commands.ApplySecret, secret("other", "stringData: {a: b}"))
	for _, key := range []events.Key{events.SecretKey("", "other"), events.ConfigMapKey("", "db")} {
		if _, err := g.fetch(key.Kind, key.Name, 0); err == nil {
			t.Errorf("the cell was given %s", key)
		}
	}
	absent, err := g.fetch(events.KindSecret, "db", 0)
	if err != nil || absent.Found {
		t.Fatalf("got %v, %v", absent, err)
	}
	news := make(chan workload.Values)
	go func() {
		values, _ := g.fetch(events.KindSecret, "db", absent.Revision)
		news <- values
	}()
	g.accept(commands.ApplySecret, secret("db", "stringData: {password: "+planted+"}"))
	if values := <-news; string(values.Data["password"]) != planted || strings.Contains(fmt.Sprint(values), planted) {
		t.Errorf("got %v with %d keys", values, len(values.Data))
	}
	g.report(1, corev1.PodSucceeded, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}})
	if _, err := g.fetch(events.KindSecret, "db", 0); err == nil {
		t.Error("the cell of a finished pod was given its secret")
	}
}

func TestATerminationMessageIsShownButNotLogged(t *testing.T) {
	g, created := hostGuest(t, job("web"))
	g.report(1, corev1.PodFailed, corev1.ContainerState{
		Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: "last words", ContainerID: "cellactor://1-0"},
	})
	g.restart()
	if got := g.await(created, commands.StageFinished).Status.ContainerStatuses[0].State.Terminated.Message; got != "last words" {
		t.Errorf("the pod shows %q", got)
	}
	if got := eventsOf[events.StatusReported](g.rig,
		"web")[0].Status.ContainerStatuses[0].State.Terminated.Message; !strings.HasPrefix(got, "cell.output.") {
		t.Errorf("the log holds %q", got)
	}
}

func TestAProbesOutputIsStoredApartAndAStrangeNoteIsRefused(t *testing.T) {
	g, _ := hostGuest(t, job("web"))
	report := func(revision uint64, failure events.CheckFailed) error {
		_, err := agentrpc.Request(g.Context(), g.conn, "guest", agentrpc.FromAgent, protocol.Report{
			Claim: g.claim, Revision: revision, Status: corev1.PodStatus{Phase: corev1.PodRunning}, Notes: workload.Notes{}.WithFailure(failure),
		})
		return err
	}
	failure := events.CheckFailed{Container: "main", Check: events.LivenessProbe, Count: 1, Output: "printed"}
	testbed.Must(t, errors.Join(report(1, failure), report(2, failure)))
	if got := eventsOf[events.CheckFailed](g.rig, "web"); len(got) != 1 || !strings.HasSuffix(got[0].Output, ".main.1.liveness.1") {
		t.Errorf("the log holds %+v", got)
	}
	for _, strange := range []events.CheckFailed{{Container: "*", Check: failure.Check, Count: 2}, {Container: "main", Check: ">", Count: 2}} {
		if report(3, strange) == nil {
			t.Errorf("%+v was accepted", strange)
		}
	}
}

func TestASessionIsRecordedFirstAndWithoutSecrets(t *testing.T) {
	g, _ := hostGuest(t, usesSecret)
	g.accept(commands.ApplySecret, secret("db", "stringData: {password: "+planted+"}"))
	const open = "cell.exec.default.web.open"
	exec := `{"kind": "exec", "container": "main", "command": ["login", "-p` + planted + `"]}`
	g.report(1, corev1.PodRunning, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}})
	g.refuse(commands.Conflict, open, exec)
	g.report(2, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	for _, bad := range []string{
		`{"kind": "exec"}`, `{"kind": "attach", "container": "other"}`, `{"kind": "port-forward", "ports": [0]}`, `{"kind": "shell"}`,
	} {
		g.refuse(commands.Invalid, open, bad)
	}
	first, second := g.accept(open, exec, commands.HeaderMessageID, "1"), g.accept(open, exec, commands.HeaderMessageID, "1")

	want := events.SessionOpened{Kind: events.SessionExec, Container: "main", Program: "login", Arguments: 1}
	again := want
	want.ID, again.ID = session.PublicID(first.Session), session.PublicID(second.Session)
	if diff := cmp.Diff([]events.SessionOpened{want, again}, eventsOf[events.SessionOpened](g.rig, "web")); diff != "" ||
		first.Session == second.Session {
		t.Errorf("the sessions are %q and %q\n%s", first.Session, second.Session, diff)
	}
	if commit := g.commits()[first.Seq-1]; commit.By != "admin" {
		t.Errorf("the session was opened by %q", commit.By)
	}
	g.requireNowhere(planted)
	g.requireNowhere(first.Session)
}
