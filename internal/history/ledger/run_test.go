package ledger_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/ledger"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

type book struct {
	*ledger.Ledger
	seq uint64
}

func (b *book) write(by string, kind events.Kind, name string, facts ...events.Event) *ledger.Entry {
	b.seq++
	return b.Apply(events.Commit{Seq: b.seq, Kind: kind, Namespace: "ci", Name: name, By: by, Time: time.Unix(int64(b.seq), 0), Events: facts})
}

func (b *book) run(by string, facts ...events.Event) commands.Run {
	return b.write(by, events.KindPod, fmt.Sprint("pod-", b.seq), facts...).Row(ledger.Usage{}, time.Now())
}

func TestAPodNamesItsOriginAndTheUserBehindIt(t *testing.T) {
	b := &book{Ledger: ledger.New()}
	want := func(created events.PodCreated, want string) {
		t.Helper()
		if run := b.run("sender", created); run.By+" "+run.Origin.String() != want {
			t.Errorf("got %s %s, want %s", run.By, run.Origin, want)
		}
	}
	ofJob := func(name string) events.PodCreated {
		return events.PodCreated{Pod: &corev1.Pod{}, Job: &events.JobTry{Job: name}}
	}

	want(events.PodCreated{Pod: &corev1.Pod{}}, "sender ")
	mirror := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: podspec.VirtualNode, Name: "cells"}}}}
	want(events.PodCreated{Pod: mirror}, "sender kubernetes/cells")

	b.write("applier", events.KindJob, "sweep", events.JobApplied{Job: &batchv1.Job{}})
	b.write("job/ci/sweep", events.KindJob, "sweep", events.JobStarted{})
	want(ofJob("sweep"), "applier job/sweep")
	b.write("retrier", events.KindJob, "sweep", events.JobRetried{})
	want(ofJob("sweep"), "retrier job/sweep")

	b.write("scheduler", events.KindCronJob, "nightly", events.CronJobApplied{CronJob: &batchv1.CronJob{}})
	scheduled := events.JobApplied{Job: &batchv1.Job{}, Scheduled: &events.Scheduled{CronJob: "nightly"}}
	b.write("cronjob/ci/nightly", events.KindJob, "nightly-1", scheduled)
	want(ofJob("nightly-1"), "scheduler cronjob/nightly,job/nightly-1")

	b.write("operator", events.KindDaemonSet, "logs", events.DaemonSetApplied{DaemonSet: &appsv1.DaemonSet{}})
	want(events.PodCreated{Pod: &corev1.Pod{}, Daemon: &events.Daemon{Set: "logs"}}, "operator daemonset/logs")
}

func TestTheExitCodeIsThatOfTheContainerWhichEndedThePod(t *testing.T) {
	created := events.PodCreated{Pod: &corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}, {Name: "init"}},
		Containers:     []corev1.Container{{Name: "main"}},
	}}}
	// A negative code stands for a container that has not ended.
	reported := func(proxy, init, main int32) events.StatusReported {
		status := func(name string, code int32) corev1.ContainerStatus {
			if code < 0 {
				return corev1.ContainerStatus{Name: name}
			}
			return corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}}
		}
		return events.StatusReported{Status: corev1.PodStatus{
			InitContainerStatuses: []corev1.ContainerStatus{status("proxy", proxy), status("init", init)},
			ContainerStatuses:     []corev1.ContainerStatus{status("main", main)},
		}}
	}
	succeeded, failed := events.PodFinished{Phase: corev1.PodSucceeded}, events.PodFinished{Phase: corev1.PodFailed}
	for name, c := range map[string]struct {
		then events.List
		want string
	}{
		"a stopped sidecar does not count":   {events.List{reported(143, 0, 0), succeeded}, "main 0"},
		"an init container fails":            {events.List{reported(143, 2, -1), failed}, "init 2"},
		"the code outlasts the deletion":     {events.List{reported(0, 0, 3), failed, events.Unbound{}, events.PodDeleted{}}, "main 3"},
		"a lost cell leaves none":            {events.List{reported(-1, 0, -1), events.AttemptEnded{}, failed}, ""},
		"an earlier attempt's does not hold": {events.List{reported(0, 0, 3), events.Unbound{}, failed}, ""},
		"a pod that will restart has none":   {events.List{reported(-1, 0, 3)}, ""},
	} {
		got, b := "", &book{Ledger: ledger.New()}
		if run := b.run("sender", append(events.List{created}, c.then...)...); run.ExitCode != nil {
			got = fmt.Sprint(run.Container, " ", *run.ExitCode)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestALongCommandIsCutAtALetter(t *testing.T) {
	script := strings.Repeat("é", 100_000)
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Command: []string{"sh"}, Args: []string{script, "more"}}}}}
	command := (&book{Ledger: ledger.New()}).run("sender", events.PodCreated{Pod: pod}).Command
	if want := "sh " + script[:1020] + "…"; strings.Join(command, " ") != want || pod.Spec.Containers[0].Args[0] != script {
		t.Errorf("the command is %q", command)
	}
}
