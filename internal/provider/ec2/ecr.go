package ec2

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/sync/singleflight"
)

// ecrHost must match the whole host, or a token would go to whoever owns a
// lookalike. The region's form keeps out S3's bucket names, which end alike.
var ecrHost = regexp.MustCompile(`^\d{12}\.dkr(?:` +
	`\.ecr(?:-fips)?\.` + regionForm + `\.(?:amazonaws\.com|amazonaws\.com\.cn|amazonaws\.eu|` +
	`c2s\.ic\.gov|sc2s\.sgov\.gov|cloud\.adc-e\.uk|csp\.hci\.ic\.gov)|` +
	`-ecr(?:-fips)?\.` + regionForm + `\.(?:on\.aws|on\.amazonwebservices\.com\.cn))$`)

const regionForm = `([a-z]{2,4}(?:-[a-z]+)+-\d{1,2})`

// logins holds an ECR token for each region that has given one.
type logins struct {
	fetches  singleflight.Group
	mu       sync.Mutex
	byRegion map[string]token
}

type token struct {
	authn.Basic
	// renewAt is halfway to expiresAt, so that no pull starts with a token about to lapse.
	renewAt, expiresAt time.Time
}

// Login implements provider.Cloud.
func (p *Provider) Login(ctx context.Context, host string) (authn.Basic, bool, error) {
	match := ecrHost.FindStringSubmatch(host)
	if match == nil {
		return authn.Basic{}, false, nil
	}
	region := match[1] + match[2]
	if held := p.logins.get(region); time.Now().Before(held.renewAt) {
		return held.Basic, true, nil
	}
	_, err, _ := p.logins.fetches.Do(region, func() (any, error) { return nil, p.renewToken(ctx, region) })
	held := p.logins.get(region)
	if err != nil && !time.Now().Before(held.expiresAt) {
		return authn.Basic{}, false, fmt.Errorf("no ECR token for %s: %w", region, plain(err))
	}
	return held.Basic, true, nil
}

func (p *Provider) renewToken(ctx context.Context, region string) error {
	result, err := p.api.ecr.GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{}, func(o *ecr.Options) { o.Region = region })
	if err != nil {
		return err
	}
	for _, data := range result.AuthorizationData {
		decoded, _ := base64.StdEncoding.DecodeString(aws.ToString(data.AuthorizationToken))
		if user, password, found := strings.Cut(string(decoded), ":"); found {
			expiresAt := aws.ToTime(data.ExpiresAt)
			p.logins.put(region, token{authn.Basic{Username: user, Password: password}, time.Now().Add(time.Until(expiresAt) / 2), expiresAt})
			return nil
		}
	}
	return errors.New("ECR's answer holds no token")
}

func (l *logins) get(region string) token {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byRegion[region]
}

func (l *logins) put(region string, t token) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byRegion == nil {
		l.byRegion = map[string]token{}
	}
	l.byRegion[region] = t
}
