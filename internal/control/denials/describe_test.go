package denials

import (
	"fmt"
	"testing"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

var (
	wide     = events.User{Name: "ann", Role: events.Viewer}
	confined = events.User{Name: "bo", Role: events.Operator, Namespaces: []string{"own"}}
)

func object(kind, metadata string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata: {%s}\nstringData: {password: hunter2}\n", kind, metadata)
}

func TestADenialSaysWhatAndWhere(t *testing.T) {
	twoPods := object("Pod", "name: a") + "---\n" + object("Pod", "name: b, namespace: other")
	for _, c := range []struct {
		user                events.User
		subject, body, want string
	}{
		{wide, commands.DeletePod, "name: web", "delete pod web in namespace default"},
		{wide, commands.ApplySecret, object("Secret", "name: db, namespace: ci"), "apply secret db in namespace ci"},
		{wide, commands.CreatePod, twoPods, "create pod a in namespace default"},
		{confined, commands.CreatePod, twoPods, "create pod b in namespace other"},
		{confined, commands.DeletePods, "{namespace: other, pods: [{name: a, namespace: own}, {name: b}]}", "delete pod b in namespace other"},
		{confined, commands.DeletePods, `{"all": true, "allNamespaces": true}`, "delete pod in all namespaces"},
		{confined, commands.ApplyDaemonSet, object("DaemonSet", "name: set"), "apply daemonset set in namespace own"},
		{events.User{Namespaces: []string{"a", "b"}}, commands.ListPods, "{}", "list pod in all namespaces"},
		{wide, commands.DrainNode, "name: box", "drain node box"},
		{wide, commands.Down, "", "down cluster"},
		{wide, commands.DeletePod, "{name: 'pass word', namespace: \"a\\nb\"}", "delete pod"},
		{wide, commands.ApplySecret, "name: [hunter2", "apply secret"},
		{wide, "cell.exec.ci.a_b.open", `{"kind": "exec", "command": ["hunter2"]}`, "exec pod a.b in namespace ci"},
		{wide, "cell.exec.ci.web.open", `{"kind": "hunter2"}`, "enter pod web in namespace ci"},
		{wide, "cell.exec.C!.W!.hunter2", `{"session": "hunter2"}`, "enter pod"},
	} {
		if got := sanitized(describe(c.user, c.subject, []byte(c.body))).Sentence(); got != "Denied a request: "+c.want {
			t.Errorf("%s %q is told as %q, want %q", c.subject, c.body, got, c.want)
		}
	}
}

func FuzzDescribe(f *testing.F) {
	testbed.Seed(f, 50, object("Pod", "name: a"), `{"namespace": "a", "pods": [{"name": "b"}], "allNamespaces": true}`, "pods: [~, 1, []]")
	f.Fuzz(func(t *testing.T, body []byte) {
		if got := sanitized(describe(confined, commands.DeletePods, body)); len(got.Namespace) > 63 || len(got.Name) > 253 {
			t.Errorf("got %+v", got)
		}
	})
}
