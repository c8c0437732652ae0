package ec2test_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

// An account is a cloud and an SDK that does not retry.
type account struct {
	*testing.T
	cloud  *ec2test.Cloud
	config aws.Config
	ec2    *ec2.Client
}

func newAccount(t *testing.T) *account {
	a := &account{T: t, cloud: ec2test.New()}
	a.config = aws.Config{
		Region: ec2test.Region, BaseEndpoint: new(ec2test.InProcessURL), HTTPClient: a.cloud.Client(),
		Credentials: credentials.NewStaticCredentialsProvider(ec2test.AccessKey, ec2test.SecretKey, ""),
		Retryer:     func() aws.Retryer { return aws.NopRetryer{} },
	}
	a.ec2 = ec2.NewFromConfig(a.config)
	return a
}

// inBubble runs a test on simulated time, where a sleep only moves the clock.
func inBubble(t *testing.T, test func(*account)) {
	synctest.Test(t, func(t *testing.T) { test(newAccount(t)) })
}

type order = ec2.RunInstancesInput

func (a *account) run(changes ...func(*order)) (*ec2.RunInstancesOutput, error) {
	o := &order{
		ImageId: new(ec2test.ImageAMD64), InstanceType: "t3.small", MinCount: aws.Int32(1), MaxCount: aws.Int32(1),
		NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{{DeviceIndex: aws.Int32(0), SubnetId: new(ec2test.SubnetA)}},
	}
	for _, change := range changes {
		change(o)
	}
	return a.ec2.RunInstances(a.Context(), o)
}

func (a *account) launch(changes ...func(*order)) (id string) {
	a.Helper()
	return *must(a.run(changes...))(a).Instances[0].InstanceId
}

func upTo(count int32) func(*order)   { return func(o *order) { o.MaxCount = &count } }
func token(token string) func(*order) { return func(o *order) { o.ClientToken = &token } }
func inSubnet(id string) func(*order) {
	return func(o *order) { o.NetworkInterfaces[0].SubnetId = &id }
}
func ofType(name string) func(*order) {
	return func(o *order) { o.InstanceType = types.InstanceType(name) }
}
func withSecondaryAddress(o *order) {
	o.NetworkInterfaces[0].SecondaryPrivateIpAddressCount = aws.Int32(1)
}
func onSpot(o *order) {
	o.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: "spot"}
}

func tagged(key, value string) func(*order) {
	return func(o *order) {
		o.TagSpecifications = []types.TagSpecification{{ResourceType: "instance", Tags: []types.Tag{{Key: &key, Value: &value}}}}
	}
}

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

func (a *account) list(input ec2.DescribeInstancesInput) (all []types.Instance, err error) {
	for pages := ec2.NewDescribeInstancesPaginator(a.ec2, &input); pages.HasMorePages(); {
		page, err := pages.NextPage(a.Context())
		if err != nil {
			return all, err
		}
		for _, reservation := range page.Reservations {
			all = append(all, reservation.Instances...)
		}
	}
	return all, nil
}

func (a *account) describe(id string) types.Instance {
	a.Helper()
	return must(a.list(ec2.DescribeInstancesInput{InstanceIds: []string{id}}))(a)[0]
}

func (a *account) terminate(ids ...string) (*ec2.TerminateInstancesOutput, error) {
	return a.ec2.TerminateInstances(a.Context(), &ec2.TerminateInstancesInput{InstanceIds: ids})
}

func (a *account) route(id, destination string) (*ec2.CreateRouteOutput, error) {
	return a.ec2.CreateRoute(a.Context(), &ec2.CreateRouteInput{
		RouteTableId: new(ec2test.RouteTableA), DestinationCidrBlock: &destination, NetworkInterfaceId: new(a.cloud.Instance(id).InterfaceID),
	})
}

func (a *account) unroute(destination string) (*ec2.DeleteRouteOutput, error) {
	return a.ec2.DeleteRoute(a.Context(), &ec2.DeleteRouteInput{RouteTableId: new(ec2test.RouteTableA), DestinationCidrBlock: &destination})
}

func (a *account) stopChecking(id string) {
	a.Helper()
	must(a.ec2.ModifyInstanceAttribute(a.Context(), &ec2.ModifyInstanceAttributeInput{
		InstanceId: &id, SourceDestCheck: &types.AttributeBooleanValue{Value: new(false)},
	}))(a)
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		testbed.Must(t, err)
		return value
	}
}

// code is empty for success, and "no reply" for an error that is not AWS's.
func code[T any](_ T, err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	if err != nil {
		return "no reply"
	}
	return ""
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
