package ec2test_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

func TestALostReplyHasItsEffect(t *testing.T) {
	test := func(a *account) {
		a.cloud.LoseReplies("ec2:RunInstances", 1)
		equal(a, "the first try", code(a.run(token("t"))), "no reply")
		equal(a, "the instances", len(a.cloud.Live()), 1)
		equal(a, "the second try", a.launch(token("t")), a.cloud.Live()[0].ID)
	}
	inBubble(t, test)

	served := newAccount(t)
	served.ec2 = ec2.NewFromConfig(served.config, func(o *ec2.Options) {
		o.BaseEndpoint, o.HTTPClient = new(served.cloud.Serve(t)), &http.Client{}
	})
	test(served)
}

func TestNewInstancesAreHidden(t *testing.T) {
	inBubble(t, func(a *account) {
		a.cloud.HideNew(time.Minute)
		id := a.launch()
		a.cloud.HideNew(ec2test.UntilRevealed)
		a.launch()
		listed := func() int { return len(must(a.list(ec2.DescribeInstancesInput{}))(a)) }
		equal(a, "terminating", code(a.terminate(id)), "InvalidInstanceID.NotFound")
		equal(a, "at first", listed(), 0)
		time.Sleep(time.Minute)
		equal(a, "after a minute", listed(), 1)
		a.cloud.Reveal()
		equal(a, "when revealed", listed(), 2)
	})
}

func TestCapacityAndQuotasFillInPart(t *testing.T) {
	inBubble(t, func(a *account) {
		restore := a.cloud.LimitCapacity(ec2test.Pool{Zone: ec2test.ZoneA, Market: ec2test.Spot}, 2)
		equal(a, "the spot instances", len(must(a.run(onSpot, upTo(5)))(a).Instances), 2)
		equal(a, "one more", code(a.run(onSpot)), "InsufficientInstanceCapacity")
		a.launch(onSpot, inSubnet(ec2test.SubnetB))
		restore()
		a.launch(onSpot)

		a.cloud.SetQuota(ec2test.StandardQuota, 7)
		equal(a, "the on-demand instances", len(must(a.run(upTo(5)))(a).Instances), 3)
		equal(a, "one more", code(a.run()), "VcpuLimitExceeded")
	})
}

func TestRateBucketsRefill(t *testing.T) {
	inBubble(t, func(a *account) {
		a.cloud.LimitRates(true)
		for range 5 {
			a.launch(upTo(200))
		}
		equal(a, "a sixth request", code(a.run()), "RequestLimitExceeded")
		time.Sleep(2 * time.Second)
		equal(a, "five instances", code(a.run(upTo(5))), "RequestLimitExceeded")
		equal(a, "four instances", code(a.run(upTo(4))), "")
	})
}

func TestCallsAreRefusedHookedAndRecorded(t *testing.T) {
	inBubble(t, func(a *account) {
		var seen []int
		count := func(ec2test.Call) { seen = append(seen, len(a.cloud.Live())) }
		removeBefore, removeAfter := a.cloud.Before(count), a.cloud.After(count)
		a.launch()
		removeBefore()
		removeAfter()

		a.cloud.Fail("ec2:RunInstances", 1, "Unavailable")
		equal(a, "a failure", code(a.run()), "Unavailable")
		a.cloud.Deny("ec2:CreateTags")
		equal(a, "tags at launch", code(a.run(tagged("k", "v"))), "UnauthorizedOperation")
		equal(a, "an unknown action", code(a.ec2.DescribeHosts(a.Context(), nil)), "InvalidAction")

		var calls []string
		for _, call := range a.cloud.Calls() {
			calls = append(calls, call.Action+" "+call.Error)
		}
		equal(a, "the calls", calls, []string{
			"ec2:RunInstances ", "ec2:RunInstances Unavailable", "ec2:RunInstances UnauthorizedOperation", "ec2:DescribeHosts InvalidAction",
		})
		equal(a, "what the hooks saw", seen, []int{0, 1})
	})
}
