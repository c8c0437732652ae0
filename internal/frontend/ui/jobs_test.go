package ui

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

// array is an Indexed Job whose indexes get one try each.
func array(path string, completions, parallelism int32, command ...string) *batchv1.Job {
	pod := task(path, command...)
	return &batchv1.Job{ObjectMeta: pod.ObjectMeta, Spec: batchv1.JobSpec{
		Completions: &completions, Parallelism: &parallelism, CompletionMode: new(batchv1.IndexedCompletion), BackoffLimitPerIndex: new(int32(0)),
		Template: corev1.PodTemplateSpec{Spec: pod.Spec},
	}}
}

func (r *rig) apply(job *batchv1.Job) {
	r.Helper()
	_, err := r.client.ApplyJob(r.Context(), job, client.WriteOptions{})
	must(r, err)
}

// removeIndex deletes an index's pod once that runs, which fails the index.
func (r *rig) removeIndex(index int) {
	r.Helper()
	selection := client.Selection{LabelSelector: fmt.Sprint(batchv1.JobCompletionIndexAnnotation, "=", index, ",job-name=sweep")}
	for pods, err := range r.client.WatchPods(r.Context(), selection) {
		must(r, err)
		if len(pods) > 0 && client.PodStage(pods[0]) == commands.StageRunning {
			_, err := r.client.DeletePod(r.Context(), commands.Delete{Namespace: pods[0].Namespace, Name: pods[0].Name})
			must(r, err)
			return
		}
	}
}

func TestAJobShowsItsProgressAndIndexes(t *testing.T) {
	r := newRig(t)
	ann := r.as("ann")
	ann.apply(array("ml/done", 3, 3, "exit", "0"))
	ann.apply(array("ml/sweep", 5, 2))
	ann.apply(array("ml/large", 10_000, 1))
	p := open(t, r.serve())
	p.Click("#show-job")
	p.Expect(statuses, "Running 0/10,000", "Running 0/5", "Complete 3/3")
	p.ClickOn(".row", "done")
	p.Expect(".counts", "3 of 3 succeeded, 0 active, 0 failed")
	p.Expect(".grid .succeeded", "✓", "✓", "✓")
	p.ExpectIn("#cost", "unknown for ")

	p.ClickOn(".row", "sweep")
	p.Expect(".grid button", "•", "•", "", "", "")
	before := r.commits()
	r.removeIndex(1)
	p.Expect(".grid button", "•", "×", "•", "", "")
	p.Expect(".key li", "× 1 failed", "• 2 active", " 2 waiting")
	p.Until(`new Set([...document.querySelectorAll(".grid button")].map((e) => getComputedStyle(e).backgroundColor)).size === 3`)
	p.Enter("#goto", fmt.Sprint(before[len(before)-1].Seq))
	p.Expect(".grid button", "•", "•", "", "", "")
	p.Click("#live")

	p.Click(".grid .failed")
	expectFact(p, "Made by", "Job sweep, index 1")
	expectFact(p, "By", "ann")
	p.ClickOn("#facts button", "Job sweep")
	p.ClickOn("#contents button", "List its pods")
	p.Expect("#shown", "3 pods, newest first")

	p.Enter("#goto", "#show=job")
	p.ClickOn(".row", "large")
	p.Expect(".key li", "• 1 active", " 9,999 waiting")
	p.ExpectIn(".indexes .note", "Indexes 0 to 9,999, 100 in a square")
	p.Click(".grid button:nth-child(3)")
	p.ExpectIn(".indexes .note", "Indexes 200 to 299 ")
	p.Press(kb.ArrowRight, kb.ArrowDown)
	p.Until(`document.activeElement.ariaLabel === "Index 221: waiting"`)
	p.ClickOn(".indexes button", "Show all")
	_, err := r.client.DeleteJob(t.Context(), commands.Delete{Namespace: "ml", Name: "large"})
	must(t, err)
	p.ExpectIn(".key li", " 9,999 not run")

	// Each try of a Job that is not Indexed has a square of its own, so the first stays as it is.
	spot := array("ml/spot", 1, 1, "exit", "7")
	spot.Spec.CompletionMode, spot.Spec.BackoffLimitPerIndex = nil, nil
	spot.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action:      batchv1.PodFailurePolicyActionIgnore,
		OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{7}},
	}}}
	ann.apply(spot)
	p.ClickOn(".row", "spot")
	p.Expect(".grid .ignored:first-child", "~")
}

func TestAFailureIsFinalOnlyIfNoTryCanFollow(t *testing.T) {
	var tried indexes
	tried.apply(events.TriesPlanned{Tries: []events.Try{{Index: 0}, {Index: 1}, {Index: 2}, {Index: 3}, {Index: 4}, {Index: 6}}})
	for index, outcome := range []events.Outcome{
		events.OutcomeSucceeded, events.OutcomeFailed, events.OutcomeIndexFailed, events.OutcomeStopped, events.OutcomeIgnored,
	} {
		tried.apply(events.TryEnded{Try: events.Try{Index: int32(index)}, Count: events.Count{Outcome: outcome}})
	}
	open := &job.State{Job: array("ml/sweep", 9, 5)}
	judged := &job.State{Job: open.Job, Round: job.Round{Verdict: &events.JobJudged{Verdict: batchv1.JobFailed}}}
	got := tried.letters(open) + " " + tried.letters(judged)
	tried.apply(events.JobRetried{})
	got += " " + tried.letters(open)
	if got != "srfxiwa sffxiwa srrxiwa" {
		t.Errorf("got %s", got)
	}
}

// The CronJob is put into the log as if it were three years old, so that a run is due at once.
func TestACronJobShowsItsPastAndNextRuns(t *testing.T) {
	options := controllertest.Options(t)
	// Its month is half a year away, so that no further run comes due during the test.
	now := time.Now().UTC()
	latest := time.Date(now.Year(), now.Month()-6, 1, 12, 0, 0, 0, time.UTC)
	cronJob := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "yearly"}, Spec: batchv1.CronJobSpec{
		Schedule: fmt.Sprintf("0 12 1 %d *", latest.Month()), JobTemplate: batchv1.JobTemplateSpec{Spec: array("", 1, 1, "exit", "1").Spec},
	}}
	_, err := manifest.Sites{}.AdmitCronJob(cronJob, nil)
	must(t, err)
	cronJob.UID = "0b6e9bd0-5c1e-4d0c-9d55-3f1f0e6a7c11"
	applied := latest.AddDate(-2, -1, 0)
	commit := events.Commit{
		Format: events.Format, Kind: events.KindCronJob, Namespace: "ci", Name: "yearly", UID: string(cronJob.UID), Version: 1,
		Time: applied, By: "ann", Events: events.List{events.CronJobApplied{CronJob: cronJob, From: applied}},
	}
	data, err := commit.Encode()
	must(t, err)
	server := natstest.Start(t, options.Dir.Store())
	log, err := eventlog.Open(t.Context(), server.JS, 1)
	must(t, err)
	_, err = log.Append(t.Context(), eventlog.Entry{Key: commit.Key(), Data: data})
	must(t, err)
	server.Stop()
	r := &rig{TB: t}
	r.start(options)

	p := chromium.Open(t, r.serve().URL()+"#show=cronjob", inZone("UTC"))
	p.Click(".row")
	after := func(years int) string { return latest.AddDate(years, 0, 0).Format("2006-01-02 15:04:05 UTC") }
	p.Expect(".past li", after(0)+" Failed", after(-2)+" 2 runs skipped: Missed")
	p.Expect(".next li", after(1), after(2), after(3))
	p.Enter("#goto", "1")
	p.Expect(".past li", "None yet.")
	p.Expect(".next li", after(-2), after(-1), after(0))
	p.ExpectIn("#story .day", applied.Format(time.DateOnly)+" UTC", "\n")
	p.Click("#live")
	p.ClickOn(".past button", "Failed")
	expectFact(p, "Made by", "CronJob yearly")
	expectFact(p, "By", "ann")
	p.Expect(".grid button", "×")

	// A Job that has failed still counts as failed once it is deleted.
	_, err = r.client.DeleteJob(t.Context(), commands.Delete{Namespace: "ci", Name: p.Texts("#title .own")[0]})
	must(t, err)
	p.Expect("#legend button:not(.none)", "Failed 1", "Deleted 1")
	p.Enter("#goto", "#show=job&outcome=Failed&stages=Failed")
	p.Expect("#title")
	p.ExpectIn(statuses, "Failed, deleted")
}

func TestAQuotaShowsWhoWaitsForIt(t *testing.T) {
	r := newRig(t)
	for name, pods := range map[string]string{"small": "1", "wide": "8"} {
		_, err := r.client.ApplyResourceQuota(t.Context(), &corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: "red", Name: name},
			Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"pods": resource.MustParse(pods), "cpu": resource.MustParse("16")}},
		}, client.WriteOptions{})
		must(t, err)
	}
	first := r.run(task("red/first"), commands.StageRunning)
	r.as("ann").run(task("red/second"), commands.StageWaiting)
	p := open(t, r.serve())
	p.Click("#show-resourcequota")
	p.ExpectIn(".row", "red/smallFull: 1 waiting", "red/wideOpen")
	p.ClickOn(".row", "wide")
	p.Expect(".limits li, #contents h4", "cpu: 1 of 16", "pods: 1 of 8", "0 pods waiting")
	p.ClickOn(".row", "small")
	p.Expect(".limits li, #contents h4, .queue li", "cpu: 1 of 16", "pods: 1 of 1", "1 pod waiting", "red/second by ann")
	r.remove(first)
	p.Expect(".limits li, #contents h4, .queue li", "cpu: 1 of 16", "pods: 1 of 1", "0 pods waiting")
}
