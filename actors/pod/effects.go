package pod

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod/dispatch"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/placement"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// neverTimeout is how long a Never pod waits for a silent node. The pod cannot move, so giving up sooner would gain nothing.
const neverTimeout = 5 * time.Minute

// collectWithin is how long a stopped cell may take to start and to hand over a result.
const collectWithin = time.Hour

// The results of effects. Each names the attempt that it belongs to.
type (
	answered struct {
		ask    protocol.AskForSlot
		answer protocol.SlotAnswer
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
	startOverdue struct {
		about
		// pullAdvancedAt is the attempt's when the timer was set.
		pullAdvancedAt time.Time
	}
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
func (r Rules) Effects(s State) []entity.Effect {
	return slices.Concat(r.owedForStage(s), s.awaitSessionEnds(), s.awaitRenewal(), s.tellJob())
}

func (r Rules) owedForStage(s State) []entity.Effect {
	switch a := s.Attempt; {
	case s.lacksInputs():
		return []entity.Effect{s.askForInputs()}
	case s.wants() > 0:
		return []entity.Effect{s.askForSlot()}
	case !a.Holds():
		return r.awaitExpiry(s)
	case len(a.Unoffered) > 0:
		return s.offerCaches()
	case s.kept():
		return r.keep(s)
	case a.Ended != nil:
		return []entity.Effect{{
			ID:      s.effectID("release"),
			Message: protocol.ReleaseSlot{Claim: a.Claim},
			Then:    entity.OnSuccess(released{about{a.Claim}}),
		}}
	case len(a.Ungranted) > 0:
		return []entity.Effect{s.takeShare()}
	case !a.bound():
		return []entity.Effect{r.claim(s)}
	case s.stopping() != nil:
		return append(s.stop(), r.update(s)...) // NetworkPolicies hold until the containers are gone.
	}
	return slices.Concat(r.run(s), r.tag(s), s.awaitGuestDeadline())
}

func (r Rules) run(s State) []entity.Effect {
	switch a := s.Attempt; {
	case a.HasStarted:
		return r.update(s)
	case a.dispatched():
		return append(r.update(s), s.awaitStart()...)
	case a.at(dispatch.Caches):
		return append(s.awaitStart(), s.askForCaches())
	}
	return append(s.awaitStart(), r.nextStep(s))
}

func (r Rules) workload(s State) workload.Workload {
	var images []string
	for _, c := range podspec.AllContainers(s.Pod) {
		images = append(images, c.Image)
	}
	return workload.Workload{
		Claim: s.Attempt.Claim, Pod: s.forNode(), Revision: s.Revision, Inputs: s.Files.Inputs, MaxFileBytes: r.MaxFileBytes,
		Restarts: restartCounts(s.Earlier), StartTime: s.StartTime, DNS: r.DNS, MaxProcesses: r.MaxProcesses,
		StartWithin: s.Attempt.startWithin(), Registries: r.Registries.For(images...),
		HasProfile: r.setsUp(s) && r.options(s).InstanceProfile != "",
	}
}

// update is owed for any pod that was ever updated, since the start that the
// agent got may have been sent before that.
func (r Rules) update(s State) []entity.Effect {
	if s.Revision == 0 {
		return nil
	}
	return []entity.Effect{{
		ID:      s.effectID(fmt.Sprint("update/", s.Revision)),
		Message: protocol.Update{Workload: r.workload(s)},
		Timeout: dispatch.Timeout,
	}}
}

// tag is no step of the dispatch, since the pod need not wait for it.
func (r Rules) tag(s State) []entity.Effect {
	if !r.setsUp(s) {
		return nil
	}
	return []entity.Effect{{
		ID:      s.effectID(fmt.Sprint("tag/", s.Revision)),
		Message: protocol.TagMachine{ID: s.Attempt.Claim.Node, Pod: s.Pod},
	}}
}

func (s State) effectID(name string) string {
	return fmt.Sprintf("%s/%s/%d", name, s.UID(), s.Attempt.Claim.Attempt)
}

func (s State) askForSlot() entity.Effect {
	ask := protocol.AskForSlot{Pod: s.key(), UID: s.UID(), Attempt: s.wants()}
	effect := entity.Effect{ID: s.effectID("ask/" + s.Waiting.Reason), NotBefore: s.Attempt.retryAt()}
	return entity.Asking(effect, ask, func(answer protocol.SlotAnswer, err error) reactor.Message {
		if err != nil {
			return nil
		}
		return answered{ask, answer}
	})
}

func (r Rules) claim(s State) entity.Effect {
	claim := s.Attempt.Claim
	message := protocol.ClaimSlot{Claim: claim, TimeoutSeconds: r.timeoutSeconds(s), Demands: s.demands()}
	if r.setsUp(s) {
		message.Routes = s.options().CloudRoutes
	}
	if s.Attempt.OnHost || s.SharesNode() {
		message.Requests, message.Ports = placement.RequestsWithGuest(s.Pod), placement.Ports(s.Pod)
	}
	return entity.Effect{
		ID:      s.effectID("claim"),
		Message: message,
		Then: entity.OnOutcome(func(err error) reactor.Message {
			switch code := commands.CodeOf(err); {
			case err == nil:
				return granted{about{claim}}
			case code == commands.Conflict:
				return refused{about{claim}, err.Error()}
			}
			return nil
		}),
	}
}

// timeoutSeconds is how long the pod waits for a silent node: nil for the controller's setting, and 0 for ever.
func (r Rules) timeoutSeconds(s State) *int64 {
	switch timeout := s.options().HealthyTimeoutSeconds; {
	case timeout != nil:
		return new(max(*timeout, 0))
	case s.Pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		return new(int64(max(neverTimeout, r.LostAfter).Seconds()))
	}
	return nil
}

// nextStep has the count of failures in its ID, so that each recorded failure
// gets a new child after the backoff.
func (r Rules) nextStep(s State) entity.Effect {
	a := s.Attempt
	result := stepEnded{about: about{a.Claim}, step: a.Steps[0], failures: s.Retries.Failures}
	effect := entity.Effect{ID: s.effectID(fmt.Sprintf("dispatch/%s/%d", result.step, s.Retries.Failures))}
	call, known := dispatch.Call(result.step, r.workload(s), r.options(s))
	if !known {
		result.err = fault.New(fault.Cell, "this build has no dispatch step %q", result.step)
		effect.Then = entity.OnSuccess(result)
		return effect
	}
	if a.Failure != nil {
		effect.NotBefore = a.Failure.RetryAt
	}
	effect.Message, effect.Timeout = call.Message, call.Timeout
	effect.Then = entity.OnOutcome(func(err error) reactor.Message {
		if fault.ClassOf(err) == fault.Unreachable {
			return nil // Silence is for the healthcheck to judge.
		}
		result.err = err
		return result
	})
	return effect
}

func (s State) stop() []entity.Effect {
	claim, deletion := s.Attempt.Claim, *s.stopping()
	request := fmt.Sprint(deletion.Deadline().UnixNano(), "/", deletion.GracePeriodSeconds)
	stop := protocol.Stop{Claim: claim, GracePeriodSeconds: deletion.GracePeriodSeconds}
	effect := entity.Effect{ID: s.effectID("stop/" + request), Timeout: dispatch.Timeout}
	effect = entity.Asking(effect, stop, func(answer protocol.AgentAnswer, err error) reactor.Message {
		if err != nil || answer.Has {
			return nil
		}
		if answer.Lost != "" {
			return protocol.Missing{Claim: claim, Lost: answer.Lost}
		}
		return stopped{about{claim}, "the pod was deleted while its node did not have it"}
	})
	within := deletion.grace() + s.timeToSave() + protocol.ReconnectGracePeriod
	switch {
	case s.Lapsed:
		request, within = request+"/lapsed", min(within, lapsedWithin)
	case s.Attempt.CellStopped && deletion.GracePeriodSeconds > 0:
		request, within = request+"/cell-stopped", within+s.Attempt.timeToCollect()
	}
	return []entity.Effect{effect, {
		// Counted from now, since the stop may only now be sent for the first time.
		ID:          s.effectID("stop-deadline/" + request),
		GracePeriod: within,
		Then:        entity.OnSuccess(stopped{about{claim}, "the pod was deleted, and its node did not confirm the stop in time"}),
	}}
}
