package ec2_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

func TestATokenGoesOnlyToECR(t *testing.T) {
	a := newAccount(t)
	p := a.open()
	for host, region := range map[string]string{
		"123456789012.dkr.ecr.eu-west-1.amazonaws.com":            "eu-west-1",
		"123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com":   "us-gov-west-1",
		"123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn":        "cn-north-1",
		"123456789012.dkr-ecr.ap-south-1.on.aws":                  "ap-south-1",
		"123456789012.dkr.ecr.eu-west-1.example-notamazonaws.com": "", "123456789012.dkr.ecr.eu-west-1.amazonaws.com.example.com": "",
		"evil.123456789012.dkr.ecr.eu-west-1.amazonaws.com": "", "123456789012.dkr.ecr.s3.amazonaws.com": "",
		"123456789012.dkr.ecr.s3-us-west-2.amazonaws.com": "", "123456789012.dkr.ecr.eu-west-1.amazonaws.com:8443": "",
		"public.ecr.aws": "", "docker.io": "",
	} {
		_, found, err := p.Login(t.Context(), host)
		testbed.Must(t, err)
		equal(t, host, found, region != "")
		if found {
			calls := a.Calls("ecr:GetAuthorizationToken")
			equal(t, "the region of "+host, calls[len(calls)-1].Region, region)
		}
	}
}

func TestEveryPullGetsACurrentTokenOfThePullRole(t *testing.T) {
	inAccount(t, func(a *account) {
		a.options.PullRole = "arn:aws:iam::" + ec2test.Account + ":role/pull"
		p := a.open()
		pull := func() {
			login, _, err := p.Login(a.Context(), ec2test.ECRHost)
			testbed.Must(a, err)
			if who, valid := a.ECRToken(login.Username, login.Password); !valid || !strings.Contains(who, "assumed-role/pull/") {
				a.Errorf("the token is of %q, and its validity is %t", who, valid)
			}
		}
		for range 25 {
			pull()
			time.Sleep(time.Hour + time.Second)
		}
		equal(a, "the tokens of a day", len(a.Calls("ecr:GetAuthorizationToken")), 5)

		a.Deny("ecr:GetAuthorizationToken")
		time.Sleep(8 * time.Hour)
		pull() // The last token outlasts a failed renewal.
		time.Sleep(4 * time.Hour)
		_, _, err := p.Login(a.Context(), ec2test.ECRHost)
		wantError(a, err, fault.Transient, "no ECR token for us-east-1")
	})
}
