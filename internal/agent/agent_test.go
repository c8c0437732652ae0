package agent_test

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

const daemonSlot = "daemon/default/logs"

// A rig is an agent's runtime and controller. Neither answers about the slot "stuck".
type rig struct {
	*testing.T
	workload.Runtime
	system  *actors.System
	reports chan protocol.Report

	mu      sync.Mutex
	stopped []string
	removed []events.Claim
}

func newRig(t *testing.T) *rig { return newRigOn(t, &agent.Memory{}) }

func newRigOn(t *testing.T, disk agent.Disk) *rig {
	r := &rig{T: t, reports: make(chan protocol.Report, 8)}
	r.system = actors.New(actors.Config{
		Kinds: []events.Kind{protocol.KindAgent}, Outside: r.carry, Log: slog.New(slog.DiscardHandler),
		New: func(_ reactor.Address, env reactor.Env) reactor.Reactor {
			return agent.New(env, agent.Config{Node: "box", Heartbeat: time.Hour, Runtime: r, Disk: disk, MayBeCopied: true})
		},
	})
	t.Cleanup(r.system.Stop)
	return r
}

func (r *rig) carry(ctx context.Context, request reactor.Request) (reactor.Result, error) {
	if request.Message.To() == agent.RuntimeAddress {
		return nil, agent.ServeRuntime(ctx, r, request.Message)
	}
	if report, is := request.Message.(protocol.Report); is {
		if err := r.Remove(ctx, report.Claim); err != nil {
			return nil, err
		}
		r.reports <- report
	}
	return nil, nil
}

func (*rig) Check() error                                     { return nil }
func (*rig) Has(events.Claim) bool                            { return true }
func (*rig) Prepare(context.Context, workload.Workload) error { return nil }
func (*rig) Start(context.Context, workload.Workload) error   { return nil }

func (r *rig) Remove(ctx context.Context, claim events.Claim) error {
	r.mu.Lock()
	r.removed = append(r.removed, claim)
	r.mu.Unlock()
	if claim.Slot == "stuck" {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (r *rig) Stop(claim events.Claim, _ time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = append(r.stopped, claim.Slot)
}

func claimOn(slot string) events.Claim { return events.Claim{Pod: "p", Node: "box", Slot: slot} }

func start(slot string) protocol.Start {
	pod := &corev1.Pod{Spec: corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(1))}}
	return protocol.Start{Workload: workload.Workload{Claim: claimOn(slot), Pod: pod}}
}

func (r *rig) order(message reactor.Message) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), testbed.Timeout/2)
	defer cancel()
	_, err := r.system.Ask(ctx, message, reactor.Origin{})()
	testbed.Must(r.T, err)
}

func (r *rig) report(slot string) {
	r.system.Tell(protocol.Agent("box"), agent.StatusChanged{Claim: claimOn(slot)})
}

func TestOneSlotHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	overtook := make(chan struct{})
	r.system.Tell(protocol.Agent("box"), protocol.Scrub{Claim: claimOn("stuck")})
	r.system.Send(reactor.Request{Message: protocol.Inspect{Claim: claimOn("stuck")}, Reply: func(reactor.Result, error) { close(overtook) }})
	r.report("stuck")

	r.order(start("workload-2"))
	r.report("workload-2")
	select {
	case <-r.reports:
	case <-overtook:
		t.Error("an order overtook one for the same slot")
	case <-time.After(testbed.Timeout / 2):
		t.Error("the report is held up")
	}
}

func TestANoticeSparesDaemonPods(t *testing.T) {
	r := newRig(t)
	r.order(start(protocol.WorkloadSlot))
	r.order(start(daemonSlot))
	r.order(agent.Notice{Node: "box", Message: "going", Deadline: time.Now()})
	r.order(start("daemon/default/late"))
	if !slices.Equal(r.stopped, []string{protocol.WorkloadSlot}) {
		t.Errorf("it stopped %v", r.stopped)
	}
	for slot, want := range map[string]string{protocol.WorkloadSlot: "going", daemonSlot: ""} {
		r.report(slot)
		if (<-r.reports).Notice != want {
			t.Errorf("the report on %s lacks the notice %q", slot, want)
		}
	}
}

func TestANeverPodStartsOnlyWhereItWasPrepared(t *testing.T) {
	original, clone, job := newRig(t), newRig(t), start(protocol.WorkloadSlot)
	job.Pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	for range 2 {
		original.order(protocol.Prepare(job))
		original.order(job)
	}
	if _, err := clone.system.Ask(t.Context(), job, reactor.Origin{})(); err == nil || fault.ClassOf(err) != fault.Cell {
		t.Errorf("the copy answers the repeated start with %v", err)
	}
}

func TestARestartedAgentFinishesAScrubUnasked(t *testing.T) {
	disk, claim := &agent.Memory{}, claimOn(protocol.WorkloadSlot)
	first := newRigOn(t, disk)
	first.order(protocol.Scrub{Claim: claim})

	second := newRigOn(t, disk) // Its runtime still has the pod.
	second.order(protocol.Inspect{Claim: claim})
	second.mu.Lock()
	defer second.mu.Unlock()
	if !slices.Equal(second.removed, []events.Claim{claim}) {
		t.Errorf("it has removed %v", second.removed)
	}
}
