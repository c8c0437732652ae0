package pod

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod/dispatch"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/placement"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/workload"
)

// neverPatience is how long a Never pod sits out a silence: it cannot move, so
// it gains nothing from haste.
const neverPatience = 5 * time.Minute

// The results of effects. Each names the attempt that it belongs to.
type (
	answered struct {
		ask    protocol.AskForSlot
		answer reactor.Result
	}
	granted struct{ about }
	refused struct {
		about
		why string
	}
	stepEnded struct {
		about
		step string
		// failures is the count when the step was sent.
		failures int
		err      error
	}
	startOverdue struct{ about }
	// stopped is for a deleted or evicted pod that will get no last report.
	stopped struct {
		about
		how string
	}
	released struct{ about }
)

type about struct{ claim events.Claim }

func (a about) To() reactor.Address    { return protocol.PodOf(a.claim) }
func (a answered) To() reactor.Address { return a.ask.Pod }

// Effects lists what the pod owes.
func (r Rules) Effects(s State) []shell.Effect {
	switch a := s.Attempt; {
	case s.wants() > 0:
		return []shell.Effect{s.askForSlot()}
	case !a.Holds():
		return r.awaitExpiry(s)
	case a.Ended != nil:
		return []shell.Effect{{
			ID:      s.effectID("release"),
			Message: protocol.ReleaseSlot{Claim: a.Claim},
			Then:    shell.OnSuccess(released{about{a.Claim}}),
		}}
	case !a.bound():
		return []shell.Effect{r.claim(s)}
	case s.stopping() != nil:
		return s.stop()
	}
	return append(r.run(s), r.tag(s)...)
}

func (r Rules) run(s State) []shell.Effect {
	switch a := s.Attempt; {
	case a.started:
		return r.update(s)
	case a.dispatched():
		return append(r.update(s), s.awaitStart()...)
	}
	return append(s.awaitStart(), r.nextStep(s))
}

func (r Rules) workload(s State) workload.Workload {
	return workload.Workload{
		Claim: s.Attempt.Claim, Pod: s.Pod, Revision: s.Revision,
		Restarts: restartCounts(s.Earlier), StartTime: s.StartTime, DNS: r.DNS,
	}
}

// update is owed for any pod that was ever updated, since the start that the
// agent got may have been sent before that.
func (r Rules) update(s State) []shell.Effect {
	if s.Revision == 0 {
		return nil
	}
	return []shell.Effect{{
		ID:      s.effectID(fmt.Sprint("update/", s.Revision)),
		Message: protocol.Update{Workload: r.workload(s)},
		Timeout: dispatch.Timeout,
	}}
}

// tag is no step of the dispatch, since the pod need not wait for it.
func (r Rules) tag(s State) []shell.Effect {
	if !r.fitsOut(s) {
		return nil
	}
	return []shell.Effect{{
		ID:      s.effectID(fmt.Sprint("tag/", s.Revision)),
		Message: protocol.TagMachine{ID: s.Attempt.Claim.Node, Pod: s.Pod},
	}}
}

func (s State) effectID(name string) string {
	return fmt.Sprintf("%s/%s/%d", name, s.UID(), s.Attempt.Claim.Attempt)
}

func (s State) askForSlot() shell.Effect {
	ask := protocol.AskForSlot{Pod: s.key(), UID: s.UID(), Attempt: s.wants()}
	return shell.Effect{
		ID:        s.effectID("ask/" + s.Waiting.Reason),
		NotBefore: s.Attempt.retryAt(),
		Message:   ask,
		Then: func(answer reactor.Result, err error) reactor.Message {
			if err != nil {
				return nil
			}
			return answered{ask, answer}
		},
	}
}

func (r Rules) claim(s State) shell.Effect {
	claim := s.Attempt.Claim
	message := protocol.ClaimSlot{Claim: claim, PatienceSeconds: r.patienceSeconds(s)}
	if r.fitsOut(s) {
		message.Routes = s.wishes().CloudRoutes
	}
	if s.Attempt.OnHost {
		message.Requests, message.Ports = placement.Requests(s.Pod), placement.Ports(s.Pod)
	}
	return shell.Effect{
		ID:      s.effectID("claim"),
		Message: message,
		Then: func(_ reactor.Result, err error) reactor.Message {
			switch code := commands.CodeOf(err); {
			case err == nil:
				return granted{about{claim}}
			case code == commands.Conflict:
				return refused{about{claim}, err.Error()}
			}
			return nil
		},
	}
}

// patienceSeconds is in the terms of events.SlotClaimed.
func (r Rules) patienceSeconds(s State) *int64 {
	switch timeout := s.wishes().HealthyTimeoutSeconds; {
	case timeout != nil:
		return new(max(*timeout, 0))
	case s.Pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		return new(int64(max(neverPatience, r.LostAfter).Seconds()))
	}
	return nil
}

// awaitStart leaves a silent node to the healthcheck, since a container may have started there.
func (s State) awaitStart() []shell.Effect {
	a := s.Attempt
	if a.silent() {
		return nil
	}
	return []shell.Effect{{
		ID:        s.effectID("start-deadline"),
		NotBefore: a.startDeadline,
		Allowance: min(protocol.ReconnectAllowance, a.startDeadline.Sub(a.BoundAt)),
		Then:      shell.OnSuccess(startOverdue{about{a.Claim}}),
	}}
}

// nextStep has the count of failures in its ID, so that each recorded failure
// gets a new child after the backoff.
func (r Rules) nextStep(s State) shell.Effect {
	a := s.Attempt
	result := stepEnded{about: about{a.Claim}, step: a.steps[0], failures: s.failures}
	effect := shell.Effect{ID: s.effectID(fmt.Sprintf("dispatch/%s/%d", result.step, s.failures))}
	call, known := dispatch.Call(result.step, r.workload(s), r.wishes(s))
	if !known {
		result.err = fault.New(fault.Cell, "this build has no dispatch step %q", result.step)
		effect.Then = shell.OnSuccess(result)
		return effect
	}
	if a.Failure != nil {
		effect.NotBefore = a.Failure.RetryAt
	}
	effect.Message, effect.Timeout = call.Message, call.Timeout
	effect.Then = func(_ reactor.Result, err error) reactor.Message {
		if fault.ClassOf(err) == fault.Unreachable {
			return nil // Silence is for the healthcheck to judge.
		}
		result.err = err
		return result
	}
	return effect
}

func (s State) stop() []shell.Effect {
	claim, deletion := s.Attempt.Claim, *s.stopping()
	request := fmt.Sprint(deletion.Deadline().UnixNano())
	return []shell.Effect{{
		ID:      s.effectID("stop/" + request),
		Message: protocol.Stop{Claim: claim, GracePeriodSeconds: deletion.GracePeriodSeconds},
		Timeout: dispatch.Timeout,
		Then: func(answer reactor.Result, err error) reactor.Message {
			if err != nil || answer.(protocol.AgentAnswer).Has {
				return nil
			}
			return stopped{about{claim}, "the pod was deleted while its node did not have it"}
		},
	}, {
		// Counted from now, since the stop may only now be sent for the first time.
		ID:        s.effectID("stop-deadline/" + request),
		Allowance: deletion.grace() + protocol.ReconnectAllowance,
		Then:      shell.OnSuccess(stopped{about{claim}, "the pod was deleted, and its node did not confirm the stop in time"}),
	}}
}
