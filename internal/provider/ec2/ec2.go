// Package ec2 is the provider whose cells are EC2 instances, each bought for one pod.
package ec2

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/provider/ec2/identity"
)

// Name labels the cells wherever they show.
const Name = "ec2"

// Settle is how long EC2 may deny that a new instance exists.
const Settle = 5 * time.Minute

const defaultRegion = "us-east-1"

// Options configure a Provider.
type Options struct {
	Config
	// ClusterID tags the instances, and no others are touched.
	ClusterID string
	// CacheFile, if set, keeps the types and prices from one start to the next.
	CacheFile  string
	Agents     Agents
	Registries workload.Registries
	// CA is the PEM by which cells verify the controller.
	CA                    []byte
	Heartbeat, JoinWithin time.Duration
	Log                   *slog.Logger
	// SDK, if set, stands in for the environment's credentials and endpoints.
	SDK *aws.Config
}

// A Provider implements provider.Provider and provider.Cloud.
type Provider struct {
	Options
	api api
	// caller is who the credentials are.
	caller   arn.ARN
	verifier *identity.Verifier
	survey   atomic.Pointer[survey]
	roster   roster
	logins   logins
	// stopServing is nil unless the controller serves the agents.
	stopServing func()
	inspections inspections

	// instanceBucket follows EC2's limit on instances launched.
	instanceBucket  *rate.Limiter
	describes       batcher[*types.Instance]
	terminations    batcher[types.InstanceStateName]
	stops, starts   batcher[types.InstanceStateName]
	standardCredits batcher[struct{}]
	associations    batcher[bool]
	warnings        rate.Sometimes
}

var _ provider.Cloud = (*Provider)(nil)

// Open learns what the account has, from the cache if it can. It buys nothing.
func Open(ctx context.Context, options Options) (*Provider, error) {
	p, err := connect(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := p.trustRegion(); err != nil {
		return nil, err
	}
	cached := p.cachedSurvey()
	if cached == nil {
		return p, p.Refresh(ctx)
	}
	// Whoever has just granted the permission for prices restarts to get them.
	p.survey.Store(cached)
	if cached.lacksPrices() {
		if err := p.Refresh(ctx); err != nil {
			p.Log.Warn("the instance types and prices could not be refreshed, so the cached ones stand", "error", err)
		}
	}
	return p, nil
}

func connect(ctx context.Context, options Options) (*Provider, error) {
	sdk, err := sdkConfig(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("read the AWS configuration: %w", err)
	}
	options.Region = sdk.Region
	p := &Provider{Options: options, api: newAPI(sdk), instanceBucket: instances.limiter()}
	p.describes = batcher[*types.Instance]{limit: maxFilterValues, call: p.describeAll}
	p.standardCredits = batcher[struct{}]{limit: maxBatch, call: p.setStandardCredits}
	p.associations = batcher[bool]{limit: maxFilterValues, call: p.describeAssociations}
	p.prepareStateChanges()
	p.logins.tokens = lru.New(maxTokens)
	p.warnings.Interval = warnEvery
	p.inspections = newInspections(options.Registries)

	who, err := p.api.sts.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, fmt.Errorf("no working AWS credentials; set AWS_PROFILE, or give this machine a role: %w", plain(err))
	}
	p.caller, err = arn.Parse(aws.ToString(who.Arn))
	return p, err
}

func sdkConfig(ctx context.Context, options Options) (aws.Config, error) {
	if options.SDK != nil {
		return options.SDK.Copy(), nil
	}
	sdk, err := sdkconfig.LoadDefaultConfig(ctx, sdkconfig.WithRegion(options.Region),
		sdkconfig.WithEC2IMDSRegion(), sdkconfig.WithDefaultRegion(defaultRegion))
	if err != nil { // The SDK takes a machine with no metadata service for an error. Any other comes again.
		return sdkconfig.LoadDefaultConfig(ctx, sdkconfig.WithRegion(options.Region), sdkconfig.WithDefaultRegion(defaultRegion))
	}
	return sdk, nil
}

// Traits implements provider.Provider. The machine is the pod's own, so it may have all of it.
func (p *Provider) Traits() provider.Traits {
	size := p.DefaultSize
	return provider.Traits{
		Name: Name, ChoosesType: true, Cloud: true, Account: p.account(), Settle: Settle, DefaultProfile: p.InstanceProfile,
		DefaultSize: provider.Size{
			MilliCPU: size.CPU.MilliValue(), MemoryBytes: size.Memory.Value(), DiskGiB: (size.Disk.Value() + gib - 1) / gib,
		},
		Allowance: p.allowance(), DedicatedFee: dedicatedFee,
		MicroVM:        events.MicroVMCell,
		NoMountsToHost: "the containers' shim has mounts of its own, and none of them reaches the instance",
	}
}

func (p *Provider) account() string { return p.caller.AccountID + "/" + p.Region }
