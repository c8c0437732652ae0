package ec2

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/provider"
)

var _ provider.Stopper = (*Provider)(nil)

const codeWrongState = "IncorrectInstanceState"

func powerClass(err error) fault.Class {
	if class := launchClass(err); class == fault.NoCapacity || class == fault.OverQuota {
		return class
	}
	if isRefusal(err) {
		return fault.Permanent
	}
	return fault.Unreachable
}

// Stop implements provider.Stopper.
func (p *Provider) Stop(ctx context.Context, id string) error {
	err := p.bringTo(ctx, id, &p.stops, types.InstanceStateNameStopped)
	if err == nil {
		p.roster.setStarted(id, time.Time{})
	}
	return err
}

// Start implements provider.Stopper.
func (p *Provider) Start(ctx context.Context, id string) error {
	asked := time.Now()
	err := p.bringTo(ctx, id, &p.starts, types.InstanceStateNamePending, types.InstanceStateNameRunning)
	if err == nil {
		p.roster.setStarted(id, asked)
	}
	return err
}

// bringTo believes only the call's own answer, since a listing may be from before the last stop or start.
// Listings just save calls while the instance is between two states.
func (p *Provider) bringTo(
	ctx context.Context, id string, calls *batcher[types.InstanceStateName], goals ...types.InstanceStateName,
) error {
	_, ours := p.roster.machine(id)
	callsNow := ours
	return await(ctx, id+" is "+string(goals[0]), func() (bool, error) {
		if !callsNow {
			if settled, err := p.isSettled(ctx, id); err != nil || !settled {
				return false, err
			}
		}
		callsNow = false
		state, err := calls.ask(ctx, id)
		if err == nil || codeOf(err) == codeWrongState {
			return slices.Contains(goals, state), nil
		}
		// A policy that goes by tags refuses an instance that EC2 does not show yet.
		if codeOf(err) == "UnauthorizedOperation" {
			if instance, err := p.describes.ask(ctx, id); err == nil && instance == nil {
				return false, nil
			}
		}
		return false, fault.New(powerClass(err), "%v", err)
	})
}

// isSettled reports whether one of the cluster's instances is listed as running or stopped. It refuses one that has ended.
func (p *Provider) isSettled(ctx context.Context, id string) (bool, error) {
	instance, err := p.describes.ask(ctx, id)
	switch {
	case err != nil:
		return false, fault.New(fault.Unreachable, "%v", err)
	case instance == nil && p.roster.absent(id):
		return false, fault.New(fault.Permanent, "EC2 no longer knows %s", id)
	case instance == nil:
		return false, nil
	}
	p.roster.present(id)
	if _, ours := p.roster.machine(id); !ours && tagOf(*instance, tagCluster) != p.ClusterID {
		return false, fault.New(fault.Permanent, "%s is not an instance of this cluster", id)
	}
	state := stateOf(instance)
	if !needsTermination(state) {
		return false, fault.New(fault.Permanent, "%s is %s", id, state)
	}
	return state == types.InstanceStateNameRunning || state == types.InstanceStateNameStopped, nil
}

// keepsItsDisk reports whether the instance is stopping or stopped, and could be started again.
func keepsItsDisk(instance *types.Instance) bool {
	state := stateOf(instance)
	return (state == types.InstanceStateNameStopping || state == types.InstanceStateNameStopped) &&
		instance.InstanceLifecycle != types.InstanceLifecycleTypeSpot
}

// stoppedFate says nothing if the listing may be from before a start. Each start renews the launch time.
func (p *Provider) stoppedFate(id string, instance *types.Instance, why string) provider.Fate {
	started := p.roster.started(id).Truncate(time.Millisecond)
	if time.Since(started) < Settle && aws.ToTime(instance.LaunchTime).Before(started) {
		return provider.Fate{Unsure: true}
	}
	return provider.Fate{Stopped: true, StoppedAt: transitionTime(aws.ToString(instance.StateTransitionReason)), Why: why}
}

var timeInReason = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)

// transitionTime reads "User initiated (2026-01-02 15:04:05 GMT)". It is zero after a shutdown from inside, which leaves no time.
func transitionTime(reason string) time.Time {
	at, _ := time.Parse(time.DateTime, timeInReason.FindString(reason))
	return at
}
