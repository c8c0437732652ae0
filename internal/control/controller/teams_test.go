package controller_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/ledger"
	"github.com/cellactor/cellactor/internal/kube/usage"
)

func quotaManifest(spec string) string {
	return "{apiVersion: v1, kind: ResourceQuota, metadata: {name: limits, namespace: red}, spec: " + spec + "}"
}

func classManifest(name, rest string) string {
	return "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: " + name + "}, " + rest + "}"
}

func (r *rig) awaitReason(created commands.Reply, reason string) *corev1.Pod {
	r.Helper()
	return r.awaitPod(created, reason, func(pod *corev1.Pod) bool { return pod.Status.Reason == reason })
}

func (r *rig) awaitUsed(name corev1.ResourceName, want string) {
	r.Helper()
	testbed.Eventually(r, fmt.Sprint(want, " of ", name, " is used"), func() bool {
		quota, err := r.client.ResourceQuota(r.Context(), commands.Get{Namespace: "red", Name: "limits"})
		testbed.Must(r, err)
		return usage.Text(name, quota.Status.Used[name]) == want
	})
}

func TestAnotherNamespaceGetsTheNextFreeCell(t *testing.T) {
	r := start(t, func(o *setup) { o.Config.Limits.MaxCells = 2 })
	for _, name := range []string{"first", "second"} {
		r.await(r.accept(commands.CreatePod, service(name)), commands.StageRunning)
	}
	var sweep []string
	for i := range 300 {
		sweep = append(sweep, service(fmt.Sprint("sweep-", i)))
	}
	last := r.accept(commands.CreatePod, strings.Join(sweep, "---\n")).Items[len(sweep)-1]
	other := r.accept(commands.CreatePod, manifest("name: ci, namespace: other", "Always", "serve"))
	r.awaitReason(last, "MaxCells")
	r.awaitReason(other, "MaxCells")
	r.accept(commands.DeletePod, "name: first")
	r.await(other, commands.StageRunning)
	if chosen := eventsOf[events.NodeChosen](r, ""); len(chosen) != 3 {
		t.Errorf("%d pods have had a cell, want 3", len(chosen))
	}
}

func TestATeamWithAQuotaAndPrices(t *testing.T) {
	r := start(t, func(o *setup) { o.Config.Prices = usage.Prices{CPUHour: 0.2, GiBHour: 0.05} })
	red := r.as("ann", events.Operator, "red")
	early := red.accept(commands.CreatePod, service("early"))
	if early.Namespace != "red" {
		t.Fatalf("a pod without a namespace went to %q", early.Namespace)
	}
	red.await(early, commands.StageRunning)
	uploaded, err := red.client.Upload(t.Context(), "teams_test.go", client.UploadOptions{})
	testbed.Must(t, err)
	testbed.Must(t, red.client.VerifyTree(t.Context(), "", uploaded.Tree))
	var many commands.DeleteSet
	for i := range commands.MaxPodsPerSet + 1 {
		many.Pods = append(many.Pods, commands.Get{Name: fmt.Sprint("absent-", i)})
	}
	_, err = red.client.DeletePods(t.Context(), many, client.WriteOptions{})
	testbed.Must(t, err)
	r.await(r.accept(commands.CreatePod, job("unlimited")), commands.StageFinished)

	r.accept(commands.ApplyResourceQuota, quotaManifest("{hard: {pods: 5, cellactor/cost-per-hour: '0.5'}}"))
	red.awaitUsed(usage.CostPerHour, "0.25")
	second := red.accept(commands.CreatePod, service("second"))
	red.await(second, commands.StageRunning)
	third := red.accept(commands.CreatePod, job("third"))
	if got := red.awaitReason(third, protocol.ReasonNamespaceQuota).Status.Message; !strings.Contains(got, "cellactor/cost-per-hour at 0.5") {
		t.Errorf("the pod says %q", got)
	}
	r.restart()
	red = r.as("bo", events.Operator, "red")
	red.awaitUsed(corev1.ResourcePods, "2")
	red.accept(commands.DeletePod, "name: early")
	red.await(third, commands.StageFinished)
	red.accept(commands.DeletePod, "name: second")
	red.awaitUsed(corev1.ResourcePods, "0")
	if granted := eventsOf[events.ShareGranted](r, "unlimited"); len(granted) > 0 {
		t.Errorf("a pod without a quota has %v", granted)
	}

	rows := billOf(t, red.client, commands.CostQuery{}).Rows()
	own, whole := ledger.Total(rows), ledger.Total(billOf(t, r.client, commands.CostQuery{}).Rows())
	if len(rows) != 3 || own.UnpricedMillis+whole.UnpricedMillis > 0 || own.Dollars == 0 {
		t.Errorf("the team's bill is %+v, and the whole is %+v", rows, whole)
	}
	// Each of the three rows comes with twelve decimals.
	if want := 0.25 * float64(own.Millis) / 3_600_000; math.Abs(own.Dollars-want) > 3*0.5e-12 {
		t.Errorf("%d ms cost %v, want %v", own.Millis, own.Dollars, want)
	}
}

func TestWhatQuotasAndClassesRefuse(t *testing.T) {
	r := start(t)
	for field, spec := range map[string]string{
		"spec.scopes": "{scopes: [BestEffort]}", "spec.scopeSelector": "{scopeSelector: {}}", "spec.hard[limits.cpu]": "{hard: {limits.cpu: 1}}",
		"spec.hard[cpu]": "{hard: {cpu: -1}}", "spec.hard[pods]": "{hard: {pods: 500m}}",
	} {
		if got := r.refuse(commands.Invalid, commands.ApplyResourceQuota, quotaManifest(spec)).Field; got != field {
			t.Errorf("%s is refused for %s", spec, got)
		}
	}
	for field, class := range map[string]string{
		"value": classManifest("a", "value: 2000000000"), "metadata.name": classManifest("system-a", "value: 1"),
		"preemptionPolicy": classManifest("a", "preemptionPolicy: PreemptLowerPriority"),
	} {
		if got := r.refuse(commands.Invalid, commands.ApplyPriorityClass, class).Field; got != field {
			t.Errorf("%s is refused for %s", class, got)
		}
	}
	of := func(name, class string) string { return job(name) + "  priorityClassName: " + class + "\n" }
	if reply := r.accept(commands.CreatePod, of("before", "high")); len(reply.Warnings) != 1 {
		t.Errorf("with no class at all, the warnings are %q", reply.Warnings)
	}
	r.accept(commands.ApplyPriorityClass, classManifest("high", "value: 10"))
	if reply := r.accept(commands.CreatePod, of("known", "high")); len(reply.Warnings) != 0 {
		t.Errorf("with its class, the warnings are %q", reply.Warnings)
	}
	r.accept(commands.CreatePod, of("system", "system-node-critical"))
	if got := r.refuse(commands.Invalid, commands.CreatePod, of("typo", "hihg")).Field; got != "spec.priorityClassName" {
		t.Errorf("an unknown class is refused for %s", got)
	}
	const batch = "{apiVersion: batch/v1, kind: Job, metadata: {name: typo}, spec: {template: {spec: " +
		"{priorityClassName: hihg, restartPolicy: Never, containers: [{name: a, image: a}]}}}}"
	if got := r.refuse(commands.Invalid, commands.ApplyJob, batch).Field; got != "spec.template.spec.priorityClassName" {
		t.Errorf("a Job's unknown class is refused for %s", got)
	}
	classes, err := r.as("ann", events.Viewer, "red").client.PriorityClasses(t.Context(), client.Selection{})
	if err != nil || len(classes) != 1 || classes[0].Value != 10 {
		t.Errorf("a confined user lists %v, %v", classes, err)
	}
}

func TestAnArchivePurgesADeletedQuota(t *testing.T) {
	r := start(t)
	for range 2 {
		r.accept(commands.ApplyResourceQuota, quotaManifest("{hard: {pods: 1}}"))
		r.await(r.accept(commands.CreatePod, manifest("generateName: job-, namespace: red", "Never", "echo")), commands.StageFinished)
		r.awaitUsed(corev1.ResourcePods, "0")
		if has := r.inStream("limits"); !strings.HasSuffix(has, "QuotaApplied ShareTaken ShareReturned") {
			t.Fatalf("the quota has %q", has)
		}
		r.accept(commands.DeleteResourceQuota, "{namespace: red, name: limits}")
		r.archive()
		if left := r.inStream("limits"); left != "Archived" {
			t.Fatalf("%q is left", left)
		}
		r.restart()
	}
	r.verify()
}
