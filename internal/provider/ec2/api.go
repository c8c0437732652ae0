package ec2

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"

	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/fault"
)

// callTimeout ends a request whose answer has been lost.
const callTimeout = 30 * time.Second

// api has the SDK's clients. Every request waits for its own action's bucket, so
// that nothing queues ahead of a termination.
type api struct {
	ec2     *ec2.Client
	ssm     *ssm.Client
	sts     *sts.Client
	pricing *pricing.Client
	ecr     *ecr.Client
	// These two are only for Doctor.
	iam    *iam.Client
	quotas *servicequotas.Client
}

// A bucket is a rate limit as EC2 states them.
type bucket struct {
	size      int
	perSecond rate.Limit
}

func (b bucket) limiter() *rate.Limiter { return rate.NewLimiter(b.perSecond, b.size) }

var (
	// buckets holds the actions that differ from the usual.
	buckets = map[string]bucket{"RunInstances": {5, 2}, "TerminateInstances": {100, 5}, "CreateTags": {100, 10}}
	usual   = bucket{50, 5}
	// instances counts what RunInstances launches, not its calls.
	instances = bucket{1000, 2}
)

func newAPI(sdk aws.Config, pullRole string) api {
	// The actors repeat all else themselves, and record it. The SDK would repeat a
	// lack of capacity too, and drain the bucket.
	sdk.RetryMaxAttempts, sdk.Retryer = 0, func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts, o.MaxBackoff, o.RateLimiter = 4, 4*time.Second, ratelimit.None
			o.Retryables = []retry.IsErrorRetryable{retry.RetryableErrorCode{Codes: retry.DefaultThrottleErrorCodes}}
		})
	}
	sdk.APIOptions = append(slices.Clip(sdk.APIOptions), (&pacer{}).install)
	a := api{
		ec2: ec2.NewFromConfig(sdk), ssm: ssm.NewFromConfig(sdk), sts: sts.NewFromConfig(sdk),
		iam: iam.NewFromConfig(sdk), quotas: servicequotas.NewFromConfig(sdk),
		pricing: pricing.NewFromConfig(sdk, func(o *pricing.Options) { o.Region = pricingRegion(sdk.Region) }),
	}
	a.ecr = ecr.NewFromConfig(sdk, func(o *ecr.Options) {
		if pullRole != "" {
			o.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(a.sts, pullRole, func(o *stscreds.AssumeRoleOptions) {
				o.RoleSessionName = "cellactor-pull"
			}))
		}
	})
	return a
}

// A pacer has a limiter for each action.
type pacer struct {
	mu       sync.Mutex
	limiters map[string]*rate.Limiter
}

// install goes inside the SDK's retries, so that those wait their turn too.
func (p *pacer) install(stack *middleware.Stack) error {
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("Pace", p.pace), "Retry", middleware.After)
}

func (p *pacer) pace(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
	if err := p.limiterOf(middleware.GetOperationName(ctx)).Wait(ctx); err != nil {
		return middleware.FinalizeOutput{}, middleware.Metadata{}, errors.New("too many requests are waiting for AWS's rate limit")
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return next.HandleFinalize(ctx, in)
}

func (p *pacer) limiterOf(action string) *rate.Limiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limiters == nil {
		p.limiters = map[string]*rate.Limiter{}
	}
	if p.limiters[action] == nil {
		p.limiters[action] = cmp.Or(buckets[action], usual).limiter()
	}
	return p.limiters[action]
}

// A pager is any of the SDK's paginators.
type pager[Page, Option any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Option)) (*Page, error)
}

// all gives the items of every page or an error, and never a part.
func all[Page, Option, Item any](ctx context.Context, pages pager[Page, Option], items func(*Page) []Item) ([]Item, error) {
	var whole []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, plain(err)
		}
		whole = append(whole, items(page)...)
	}
	return whole, nil
}

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

var pollBackoff = backoff.Policy{First: 100 * time.Millisecond, Cap: 2 * time.Second}

// await asks until done or an error, and is fault.Unreachable if ctx ends first.
func await(ctx context.Context, what string, done func() (bool, error)) error {
	for try := 1; ; try++ {
		if finished, err := done(); finished || err != nil {
			return err
		}
		select {
		case <-time.After(pollBackoff.Delay(try, what)):
		case <-ctx.Done():
			return fault.New(fault.Unreachable, "still waiting until %s", what)
		}
	}
}
