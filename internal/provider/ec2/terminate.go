package ec2

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cellactor/cellactor/internal/api/fault"
)

// lingersAfter is how long one Terminate watches an instance shut down before it says so. GPU instances take minutes.
const lingersAfter = 20 * time.Second

// Terminate implements provider.Provider. It asks once and then watches, since
// asking again would draw on the bucket that the next termination needs.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	_, ours := p.roster.machine(id)
	state := types.InstanceStateNameRunning
	if !ours || p.roster.isEnding(id) {
		state = ""
	}
	var shuttingDownSince time.Time
	return await(ctx, id+" is terminated", func() (done bool, err error) {
		if state == "" {
			state, err = p.stateOfOurs(ctx, id)
		}
		if err == nil && needsTermination(state) {
			state, err = p.requestTermination(ctx, id)
		}
		switch {
		case err != nil:
			if ctx.Err() == nil {
				p.noteTrouble(id, err)
			}
			return false, err
		case state == types.InstanceStateNameTerminated, state == "" && p.roster.absent(id):
			p.roster.forget(id)
			return true, nil
		case state == "":
			p.noteTrouble(id, fmt.Errorf("EC2 does not show the instance, which counts as terminated after %s of that", Settle))
		default:
			p.roster.setEnding(id)
			shuttingDownSince = cmp.Or(shuttingDownSince, time.Now())
			if state == types.InstanceStateNameShuttingDown && time.Since(shuttingDownSince) >= lingersAfter {
				return false, fault.New(fault.ShuttingDown, "%s is still shutting down", id)
			}
		}
		state = ""
		return false, nil
	})
}

func needsTermination(state types.InstanceStateName) bool {
	return state != "" && state != types.InstanceStateNameShuttingDown && state != types.InstanceStateNameTerminated
}

// requestTermination looks at the instance after a refusal, which is what a policy
// that goes by tags makes of one that EC2 does not know.
func (p *Provider) requestTermination(ctx context.Context, id string) (types.InstanceStateName, error) {
	state, err := p.terminations.ask(ctx, id)
	if isRefusal(err) {
		if state, err := p.stateOfOurs(ctx, id); err == nil && !needsTermination(state) {
			return state, nil
		}
	}
	return state, err
}

// stateOfOurs is empty for an instance that EC2 does not show.
func (p *Provider) stateOfOurs(ctx context.Context, id string) (types.InstanceStateName, error) {
	instance, err := p.describes.ask(ctx, id)
	if err != nil || instance == nil {
		return "", err
	}
	p.roster.present(id)
	// Whoever takes our tag off an instance has not saved it from its termination.
	_, known := p.roster.machine(id)
	if cluster := tagOf(*instance, tagCluster); !known && cluster != "" && cluster != p.ClusterID {
		return "", fault.New(fault.Permanent, "%s belongs to the cluster %s", id, cluster)
	}
	return stateOf(instance), nil
}
