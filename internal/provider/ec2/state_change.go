package ec2

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/time/rate"
)

// These count instances, not calls.
var (
	instancesStopped    = bucket{1000, 20}
	instancesStarted    = bucket{1000, 2}
	instancesTerminated = bucket{1000, 20}
)

// maxStartBatch is small because a batch that lacks capacity is tried again in parts, at two calls a second.
const maxStartBatch = 16

// A stateChange stops, starts or terminates a batch of instances.
type stateChange struct {
	limiter *rate.Limiter
	call    func(ctx context.Context, ids []string) ([]types.InstanceStateChange, error)
}

func (p *Provider) prepareStateChanges() {
	p.stops.limit, p.starts.limit, p.terminations.limit = maxFilterValues, maxStartBatch, maxBatch
	p.stops.call = stateChange{instancesStopped.limiter(), p.stopInstances}.forEach
	p.starts.call = stateChange{instancesStarted.limiter(), p.startInstances}.forEach
	p.terminations.call = stateChange{instancesTerminated.limiter(), p.terminateInstances}.forEach
}

// forEach halves a batch that is refused, since one instance can fail all of it. An instance that EC2 does not show has no state.
func (c stateChange) forEach(ctx context.Context, ids []string) (map[string]answer[types.InstanceStateName], error) {
	answers := map[string]answer[types.InstanceStateName]{}
	var changes []types.InstanceStateChange
	err := c.limiter.WaitN(ctx, len(ids))
	if err == nil {
		changes, err = c.call(ctx, ids)
	}
	switch {
	case err == nil:
		for _, change := range changes {
			state := stateOf(&types.Instance{State: change.CurrentState})
			answers[aws.ToString(change.InstanceId)] = answer[types.InstanceStateName]{value: state}
		}
	case len(ids) > 1 && (isUnseen(err) || powerClass(err).IsRefusal()):
		for half := range slices.Chunk(ids, (len(ids)+1)/2) {
			part, _ := c.forEach(ctx, half)
			maps.Copy(answers, part)
		}
	case !isUnseen(err):
		for _, id := range ids {
			answers[id] = answer[types.InstanceStateName]{err: plain(err)}
		}
	}
	return answers, nil
}

func (p *Provider) stopInstances(ctx context.Context, ids []string) ([]types.InstanceStateChange, error) {
	result, err := p.api.ec2.StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: ids})
	if err != nil {
		return nil, err
	}
	return result.StoppingInstances, nil
}

func (p *Provider) startInstances(ctx context.Context, ids []string) ([]types.InstanceStateChange, error) {
	result, err := p.api.ec2.StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: ids})
	if err != nil {
		return nil, err
	}
	return result.StartingInstances, nil
}

func (p *Provider) terminateInstances(ctx context.Context, ids []string) ([]types.InstanceStateChange, error) {
	result, err := p.api.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
	if err != nil {
		return nil, err
	}
	return result.TerminatingInstances, nil
}
