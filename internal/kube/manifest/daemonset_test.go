package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/events"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/cellactor/cellactor/commands"
)

// A setSketch holds the YAML entries that a test adds to a minimal DaemonSet.
type setSketch struct{ top, spec, podMetadata, pod string }

func (s setSketch) admit(sites Sites) (*appsv1.DaemonSet, []string, error) {
	set, dropped, err := oneDaemonSet(fmt.Appendf(nil, `{<<: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: logs}}, spec: {
		<<: {selector: {matchLabels: {app: logs}}},
		template: {metadata: {<<: {labels: {app: logs}}, %s}, spec: {<<: {containers: [{name: main, image: "app:1"}]}, %s}},
		%s}, %s}`, s.podMetadata, s.pod, s.spec, s.top))
	if err != nil {
		return nil, nil, err
	}
	warnings, err := sites.AdmitDaemonSet(set)
	return set, append(dropped, warnings...), err
}

func rolling(text string) setSketch {
	return setSketch{spec: "updateStrategy: {rollingUpdate: {" + text + "}}"}
}

func TestADaemonSetGetsItsDefaults(t *testing.T) {
	set, warnings, err := setSketch{}.admit(Sites{})
	if err != nil || len(warnings) > 0 {
		t.Fatal(warnings, err)
	}
	strategy, pod := set.Spec.UpdateStrategy, set.Spec.Template.Spec
	got := fmt.Sprintln(set.Namespace, strategy.Type, strategy.RollingUpdate.MaxUnavailable,
		pod.RestartPolicy, pod.Containers[0].ImagePullPolicy)
	if want := "default RollingUpdate 1 Always IfNotPresent\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	again := set.DeepCopy()
	if _, err := (Sites{}).AdmitDaemonSet(again); err != nil || !cmp.Equal(set, again) {
		t.Errorf("a second admission: %v\n%s", err, cmp.Diff(set, again))
	}
}

func TestRefusalsOfDaemonSets(t *testing.T) {
	const update, pod = "spec.updateStrategy.rollingUpdate.", "spec.template.spec."
	for _, c := range []struct {
		setSketch
		field, says string
	}{
		{setSketch{top: "apiVersion: extensions/v1beta1"}, "apiVersion", "apps/v1"},
		{setSketch{top: "metadata: {name: Logs}"}, "metadata.name", "RFC 1123"},
		{setSketch{spec: "replicas: 3"}, "spec.replicas", ""},
		{setSketch{spec: "selector: null"}, "spec.selector", "Required"},
		{setSketch{spec: "selector: {}"}, "spec.selector", "Required"},
		{setSketch{spec: "selector: {matchExpressions: [{key: app, operator: Is}]}"}, "spec.selector.matchExpressions[0].operator", `"Is"`},
		{setSketch{podMetadata: "labels: {app: other}"}, "spec.template.metadata.labels", "do not match"},
		{setSketch{podMetadata: "labels: {app: logs, a: 'b c'}"}, "spec.template.metadata.labels", "b c"},
		{setSketch{podMetadata: "finalizers: [a.b/c]"}, "spec.template.metadata", "only labels and annotations"},
		{setSketch{podMetadata: "annotations: {cellactor/instance-type: t3.small}"},
			"spec.template.metadata.annotations[cellactor/instance-type]", "no say"},
		{setSketch{spec: "minReadySeconds: -1"}, "spec.minReadySeconds", "0"},
		{setSketch{spec: "updateStrategy: {type: Recreate}"}, "spec.updateStrategy.type", "OnDelete"},
		{rolling("maxSurge: 1"), update + "maxSurge", "never has two"},
		{rolling("maxSurge: 10%, maxUnavailable: 0"), update + "maxSurge", "never has two"},
		{rolling("maxUnavailable: 0"), update + "maxUnavailable", "above 0"},
		{rolling("maxUnavailable: 101%"), update + "maxUnavailable", "100%"},
		{rolling("maxUnavailable: '2'"), update + "maxUnavailable", "a number"},
		{setSketch{pod: "restartPolicy: Never"}, pod + "restartPolicy", "Always"},
		{setSketch{pod: "activeDeadlineSeconds: 5"}, pod + "activeDeadlineSeconds", "as long as its node"},
		{setSketch{pod: "containers: []"}, pod + "containers", "Required"},
		{setSketch{pod: "serviceAccountName: logs"}, pod + "serviceAccountName", "no service accounts"},
		{setSketch{pod: "nodeSelector: {a: -b}"}, pod + "nodeSelector", "a valid label"},
		{setSketch{pod: required("")}, "spec.template." + terms, "at least one"},
		{setSketch{pod: required("{matchExpressions: [{key: a, operator: Gt, values: [many]}]}")},
			"spec.template." + terms + "[0].matchExpressions[0].values[0]", "integer"},
		{setSketch{pod: "tolerations: [{key: a, operator: Exists, value: b}]"}, pod + "tolerations[0].value", "Exists"},
		{setSketch{pod: "tolerations: [{key: a, effect: Never}]"}, pod + "tolerations[0].effect", "NoExecute"},
		{setSketch{pod: "tolerations: [{key: a, effect: NoSchedule, tolerationSeconds: 5}]"}, pod + "tolerations[0].effect", "NoExecute"},
	} {
		t.Run(c.field, func(t *testing.T) {
			_, _, err := c.admit(Sites{})
			wantRefusal(t, err, commands.Invalid, c.field, c.says)
		})
	}
}

func TestWhatADaemonSetIsWarnedOf(t *testing.T) {
	for s, want := range map[setSketch]string{
		rolling("maxUnavailable: 100%, maxSurge: 0%"):    "",
		rolling("maxUnavailable: 500"):                   "",
		{spec: "revisionHistoryLimit: 10"}:               "",
		{podMetadata: "creationTimestamp: null"}:         "",
		{spec: "revisionHistoryLimit: 3"}:                "spec.revisionHistoryLimit: has no effect",
		{podMetadata: "name: mine"}:                      "spec.template.metadata: a name or a namespace has no effect",
		{pod: "priorityClassName: system-node-critical"}: "spec.template.spec.priorityClassName: has no effect",
		{top: "status: {numberReady: 3}"}:                "dropped what a server fills in: status",

		{spec: "updateStrategy: {type: OnDelete, rollingUpdate: {maxUnavailable: 2}}"}: "spec.updateStrategy.rollingUpdate: has no effect",
	} {
		_, warnings, err := s.admit(Sites{})
		wantWarning(t, fmt.Sprintf("%+v", s), warnings, err, want)
	}
}

// wantWarning takes the beginning of the only one, or "" for none.
func wantWarning(t *testing.T, name string, warnings []string, err error, want string) {
	t.Helper()
	if err != nil || len(warnings) != min(len(want), 1) || !strings.HasPrefix(strings.Join(warnings, ""), want) {
		t.Errorf("%s: got %q, %v; want the warning %q", name, warnings, err, want)
	}
}

func oneDaemonSet(data []byte) (*appsv1.DaemonSet, []string, error) {
	object, err := Only(data, events.KindDaemonSet)
	if err != nil {
		return nil, nil, err
	}
	return object.DaemonSet()
}
