package restorer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
	"github.com/cellactor/cellactor/internal/provider"
)

var (
	cell  = events.Machine{ID: "cell", Launch: "l"}
	claim = events.Claim{Namespace: "default", Pod: "a", UID: "a-1", Attempt: 1, Node: "cell", Slot: protocol.WorkloadSlot}
	job   = protocol.PodSummary{
		Key: protocol.PodOf(claim), Claim: claim, Bound: true, Dispatched: true,
		Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "a-1"}, Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever}},
	}
	hasJob = protocol.SlotReport{protocol.WorkloadSlot: {Claim: claim, Has: true}}
)

// A rig is a restorer whose log has one job on one cell, and the world around it.
type rig struct {
	reactortest.Env
	restorer         reactor.Reactor
	resumed, unknown bool
	others           []protocol.Summary
	// report is nil while the agent does not answer.
	report protocol.SlotReport
	fate   provider.Fate
	// ending says that the cell has been deleted.
	ending       *events.NodeEnding
	probeTimeout time.Duration
	// errs has the error with which each type of command is answered, if any.
	errs     map[string]error
	commands []reactor.Message
}

func (r *rig) Paused() bool                         { return !r.resumed }
func (r *rig) IsUnknownMachine(events.Machine) bool { return r.unknown }

func (r *rig) Summaries() []protocol.Summary {
	node := protocol.NodeSummary{Machine: cell, Ending: r.ending, Slots: []protocol.Slot{{Name: protocol.WorkloadSlot, Holder: &claim}}}
	return append([]protocol.Summary{job, node}, r.others...)
}

func newRig(report protocol.SlotReport) *rig {
	r := &rig{report: report, errs: map[string]error{}}
	r.restorer = New(&r.Env, r)
	return r
}

// ask sends a request, and gives the first answer that comes without time passing.
func (r *rig) ask(message reactor.Message) (differences []commands.Difference, err error) {
	err = errors.New("no answer yet")
	r.restorer.Receive(reactor.Request{Message: message, Reply: func(result reactor.Result, failure error) {
		differences, _ = result.([]commands.Difference)
		err = failure
	}})
	r.serve()
	return differences, err
}

func (r *rig) serve() {
	for calls := r.Take(); len(calls) > 0; calls = append(calls[1:], r.Take()...) {
		switch m := calls[0].Message.(type) {
		case protocol.ListMachines:
			calls[0].Reply([]events.Machine{cell}, nil)
		case protocol.ProbeMachine:
			r.probeTimeout = calls[0].Timeout
			calls[0].Reply(r.fate, r.errs["probe"])
		case protocol.AskSlotReport:
			if r.report == nil {
				calls[0].Reply(nil, errors.New("no answer"))
			} else {
				calls[0].Reply(r.report, nil)
			}
		default:
			r.commands = append(r.commands, m)
			calls[0].Reply(nil, r.errs[fmt.Sprintf("%T", m)])
		}
	}
}

func (r *rig) wantCommands(t *testing.T, want ...reactor.Message) {
	t.Helper()
	if diff := cmp.Diff(want, r.commands); diff != "" {
		t.Fatalf("the commands differ (-want +got):\n%s", diff)
	}
}

func reconcile(confirmed bool) protocol.Reconcile {
	return protocol.Reconcile{Key: job.Key, UID: "a-1", Claim: claim, Confirmed: confirmed}
}

func TestASurveyShowsTheDifferencesAndChangesNothing(t *testing.T) {
	other := claim
	other.Pod, other.UID = "b", "b-1"
	for name, c := range map[string]struct {
		report protocol.SlotReport
		want   []string
	}{
		"the agent has the job": {hasJob, nil},
		"the agent has no pod":  {protocol.SlotReport{}, []string{"pod/default/a"}},
		"the agent has another pod": {
			protocol.SlotReport{protocol.WorkloadSlot: {Claim: other, Has: true}}, []string{"node/cell", "pod/default/a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(c.report)
			differences, err := r.ask(protocol.Survey{})
			var got []string
			for _, difference := range differences {
				got = append(got, difference.Object)
			}
			if err != nil || !slices.Equal(got, c.want) {
				t.Errorf("the differences are %v (%v), want some for %q", differences, err, c.want)
			}
			r.wantCommands(t)
		})
	}
}

func TestAResumeSettlesEveryEntityBeforeItEndsThePause(t *testing.T) {
	r := newRig(hasJob)
	r.others = []protocol.Summary{protocol.LaunchSummary{ID: "open", Open: true}}
	if _, err := r.ask(protocol.Resume{}); err != nil {
		t.Fatal(err)
	}
	r.wantCommands(t, protocol.Abandon{Launch: "open"}, protocol.Resync{Node: "cell"}, reconcile(true), protocol.EndPause{})
}

func TestThePauseGoesOnIfACommandFails(t *testing.T) {
	r := newRig(hasJob)
	r.errs["protocol.Resync"] = errors.New("no answer")
	if _, err := r.ask(protocol.Resume{}); commands.CodeOf(err) != commands.Unavailable {
		t.Errorf("the resume is answered with %v", err)
	}
	r.wantCommands(t, protocol.Resync{Node: "cell"}, reconcile(true))
}

func TestAgentsGetTimeToReconnectBeforeAResume(t *testing.T) {
	r := newRig(nil)
	reactortest.Tell(r.restorer, protocol.Resume{})
	for range protocol.ReconnectGracePeriod / surveyEvery {
		r.serve()
		r.wantCommands(t)
		r.Advance(surveyEvery)
	}
	r.serve()
	r.wantCommands(t, protocol.Resync{Node: "cell"}, reconcile(false), protocol.EndPause{})
}

func TestOneLostAnswerFailsNoJobThatASurveyHasShown(t *testing.T) {
	r := newRig(hasJob)
	r.restorer.Start()
	r.serve()
	r.report = nil
	if _, err := r.ask(protocol.Resume{}); err != nil {
		t.Fatal(err)
	}
	r.wantCommands(t, protocol.Resync{Node: "cell"}, reconcile(true), protocol.EndPause{})
}

func TestASurveyNeedsAPause(t *testing.T) {
	r := newRig(hasJob)
	r.resumed = true
	if _, err := r.ask(protocol.Survey{}); commands.CodeOf(err) != commands.Conflict {
		t.Errorf("the survey is answered with %v", err)
	}
}

func TestAnUnknownMachineIsSetAsideBeforeItJoins(t *testing.T) {
	join := protocol.Join{Machine: cell, Key: "key"}
	for unknown, want := range map[bool][]reactor.Message{
		true:  {protocol.Disown{Launch: "l"}, protocol.SetAside{Machine: cell}, join},
		false: {protocol.Disown{Launch: "l"}, join},
	} {
		r := newRig(hasJob)
		r.unknown = unknown
		if _, err := r.ask(protocol.Receive{Join: join}); err != nil {
			t.Fatal(err)
		}
		r.wantCommands(t, want...)
	}
}

func TestAResumeKeepsJobsAndCronJobsFromRunningAnythingAgain(t *testing.T) {
	r := newRig(hasJob)
	sweep, nightly := events.JobKey("default", "sweep"), events.CronJobKey("default", "nightly")
	r.others = []protocol.Summary{
		protocol.JobSummary{Key: sweep, UID: "uid"}, protocol.JobSummary{Judged: true}, protocol.CronJobSummary{Key: nightly},
	}
	if differences, err := r.ask(protocol.Resume{}); err != nil || len(differences) != 2 {
		t.Errorf("got %v, %v", differences, err)
	}
	r.wantCommands(t, protocol.Resync{Node: "cell"}, protocol.HaltJob{Key: sweep, UID: "uid", JobHalted: jobRestored},
		protocol.ReconcileCronJob{Key: nightly}, reconcile(true), protocol.EndPause{})
}

func TestAPodWhoseCellMayKeepItsResultIsNotGivenUp(t *testing.T) {
	for fate, left := range map[provider.Fate]bool{
		{Stopped: true}: true, {Unsure: true, Collecting: true}: true, {Unsure: true}: false, {}: false,
	} {
		r := newRig(nil)
		r.fate = fate
		r.Advance(protocol.ReconnectGracePeriod)
		if _, err := r.ask(protocol.Resume{}); err != nil {
			t.Fatal(err)
		}
		r.wantCommands(t, protocol.Resync{Node: "cell"}, reconcile(left), protocol.EndPause{})
	}
}

func TestAResumeWaitsUntilTheProviderSaysWhetherAResultIsKept(t *testing.T) {
	refused := func() *rig {
		r := newRig(nil)
		r.errs["probe"] = errors.New("throttled")
		r.Advance(protocol.ReconnectGracePeriod)
		differences, err := r.ask(protocol.Survey{})
		if err != nil || len(differences) != 1 || !strings.Contains(differences[0].Found, "throttled") {
			t.Errorf("the survey gives %v, %v", differences, err)
		}
		if _, err := r.ask(protocol.Resume{}); commands.CodeOf(err) != commands.Unavailable || !strings.Contains(err.Error(), "throttled") {
			t.Errorf("the resume gives %v", err)
		}
		r.wantCommands(t)
		return r
	}
	answered, deleted := refused(), refused()
	answered.errs["probe"], answered.fate = nil, provider.Fate{Stopped: true}
	deleted.ending = &events.NodeEnding{}
	for _, r := range []*rig{answered, deleted} {
		if _, err := r.ask(protocol.Resume{}); err != nil {
			t.Fatal(err)
		}
	}
	answered.wantCommands(t, protocol.Resync{Node: "cell"}, reconcile(true), protocol.EndPause{})
	deleted.wantCommands(t, reconcile(false), protocol.EndPause{})
	if answered.probeTimeout != 0 {
		t.Errorf("a probe gets %s, and not the usual time of a call to the provider", answered.probeTimeout)
	}
}
