package ec2test_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

func userData(script string) func(*order) {
	return func(o *order) { o.UserData = new(base64.StdEncoding.EncodeToString([]byte(script))) }
}

func disk(gib int32) func(*order) {
	return func(o *order) {
		o.BlockDeviceMappings = []types.BlockDeviceMapping{{DeviceName: new(ec2test.RootDevice), Ebs: &types.EbsBlockDevice{VolumeSize: &gib}}}
	}
}

func TestAnInstanceHasWhatWasAskedFor(t *testing.T) {
	inBubble(t, func(a *account) {
		id := a.launch(userData("hello"), disk(20), tagged("k", "v"), onSpot, withSecondaryAddress, func(o *order) {
			o.NetworkInterfaces[0].Groups = []string{ec2test.WebGroup}
			o.MetadataOptions = &types.InstanceMetadataOptionsRequest{HttpPutResponseHopLimit: aws.Int32(1)}
			o.IamInstanceProfile = &types.IamInstanceProfileSpecification{Name: new(ec2test.ReaderProfile)}
			o.CreditSpecification = &types.CreditSpecificationRequest{CpuCredits: new("standard")}
			o.Placement = &types.Placement{Tenancy: "dedicated"}
		})
		i, kept := a.describe(id), a.cloud.Instance(id)
		equal(a, "the description", []string{
			string(i.State.Name), string(i.InstanceLifecycle), *i.Placement.AvailabilityZone, string(i.Placement.Tenancy), *i.Tags[0].Value,
			*i.SecurityGroups[0].GroupName, *i.PrivateIpAddress, *i.NetworkInterfaces[0].PrivateIpAddresses[1].PrivateIpAddress,
			*i.NetworkInterfaces[0].NetworkInterfaceId, *i.IamInstanceProfile.Arn, *i.BlockDeviceMappings[0].Ebs.VolumeId,
		}, []string{
			"running", "spot", ec2test.ZoneA, "dedicated", "v", "web", "10.90.0.4", "10.90.0.5",
			kept.InterfaceID, "arn:aws:iam::123456789012:instance-profile/reader", kept.Volume.ID,
		})
		equal(a, "the hop limit", *i.MetadataOptions.HttpPutResponseHopLimit, 1)
		equal(a, "the launch time", *i.LaunchTime, time.Now())
		equal(a, "the disk", kept.Volume.GiB, 20)
		equal(a, "the rest", []string{kept.UserData, kept.Credits, kept.ShutdownBehavior}, []string{"hello", "standard", "stop"})
	})
}

func TestBadLaunchesAreRefused(t *testing.T) {
	inBubble(t, func(a *account) {
		credits := func(o *order) { o.CreditSpecification = &types.CreditSpecificationRequest{CpuCredits: new("standard")} }
		for _, c := range []struct {
			want    string
			changes []func(*order)
		}{
			{"InvalidParameterValue", []func(*order){ofType("t4g.small")}},
			{"InvalidParameterValue", []func(*order){userData(strings.Repeat("x", 16385))}},
			{"InvalidParameterValue", []func(*order){tagged("aws:x", "")}},
			{"InvalidParameterValue", []func(*order){tagged("k", strings.Repeat("x", 257))}},
			{"InvalidParameterValue", []func(*order){token(strings.Repeat("x", 65))}},
			{"InvalidParameterCombination", []func(*order){ofType("trn1.2xlarge"), credits}},
			{"InvalidBlockDeviceMapping", []func(*order){disk(7)}},
			{"InvalidSubnetID.NotFound", []func(*order){inSubnet("subnet-1")}},
			{"Unsupported", []func(*order){ofType(ec2test.PatchyType), inSubnet(ec2test.SubnetC)}},
			{"DryRunOperation", []func(*order){func(o *order) { o.DryRun = new(true) }}},
		} {
			equal(a, "the refusal", code(a.run(c.changes...)), c.want)
		}
		equal(a, "the instances", len(a.cloud.Instances()), 0)
	})
}

func TestATokenLaunchesOnceInEachZone(t *testing.T) {
	inBubble(t, func(a *account) {
		id := a.launch(token("t"))
		equal(a, "a repeat", a.launch(token("t")), id)
		equal(a, "other parameters", code(a.run(token("t"), upTo(2))), "IdempotentParameterMismatch")
		a.launch(token("t"), inSubnet(ec2test.SubnetB))
		equal(a, "the instances", len(a.cloud.Live()), 2)
		must(a.terminate(id))(a)
		equal(a, "a repeat after the end", code(a.run(token("t"))), "IdempotentInstanceTerminated")
	})
}

func TestATerminatedInstanceLingersAnHour(t *testing.T) {
	inBubble(t, func(a *account) {
		a.cloud.SetShutdownTime(time.Minute)
		id := a.launch()
		equal(a, "a batch with a bad ID", code(a.terminate(id, "i-1")), "InvalidInstanceID.NotFound")
		equal(a, "the state before", must(a.terminate(id))(a).TerminatingInstances[0].PreviousState.Name, "running")
		equal(a, "the state", a.describe(id).State.Name, "shutting-down")
		time.Sleep(time.Hour)
		equal(a, "the state", a.describe(id).State.Name, "terminated")
		time.Sleep(time.Minute)
		equal(a, "terminating what is gone", code(a.terminate(id)), "InvalidInstanceID.NotFound")
	})
}

func TestInstancesEndByThemselves(t *testing.T) {
	inBubble(t, func(a *account) {
		for want, end := range map[string]func(string){
			"terminated Server.SpotInstanceTermination": a.cloud.Reclaim,
			"stopped Server.InternalError":              a.cloud.Crash,
			"stopped Client.InstanceInitiatedShutdown":  a.cloud.ShutDown,
		} {
			id := a.launch()
			end(id)
			i := a.describe(id)
			equal(a, "the ending", string(i.State.Name)+" "+*i.StateReason.Code, want)
		}
	})
}

func TestListingsAreFilteredAndPaged(t *testing.T) {
	inBubble(t, func(a *account) {
		a.launch(upTo(7), tagged("owner", "us"))
		other := a.launch(token("t"))
		a.cloud.SetPageSize(3)
		count := func(filters []types.Filter) int {
			return len(must(a.list(ec2.DescribeInstancesInput{Filters: filters}))(a))
		}
		equal(a, "by tag", count(filter("tag:owner", "u*")), 7)
		equal(a, "the pages", len(a.cloud.Calls("ec2:DescribeInstances")), 3)
		equal(a, "by token", count(filter("client-token", "t")), 1)
		equal(a, "by ID", count(filter("instance-id", other, "i-1")), 1)
		equal(a, "by state", count(filter("instance-state-name", "stopped")), 0)
		tooMany := filter("instance-id", slices.Repeat([]string{other}, 201)...)
		equal(a, "201 values", code(a.list(ec2.DescribeInstancesInput{Filters: tooMany})), "FilterLimitExceeded")

		a.cloud.FailSecondPage("ec2:DescribeInstances", 1)
		first, err := a.list(ec2.DescribeInstancesInput{})
		equal(a, "the first page", len(first), 3)
		equal(a, "the second", code(first, err), "InternalError")
		equal(a, "the next listing", count(nil), 8)
	})
}

func TestAnInstanceIsModified(t *testing.T) {
	inBubble(t, func(a *account) {
		ctx, id, steady := a.Context(), a.launch(), a.launch(ofType("c6i.large"))
		credits := must(a.ec2.ModifyInstanceCreditSpecification(ctx, &ec2.ModifyInstanceCreditSpecificationInput{
			InstanceCreditSpecifications: []types.InstanceCreditSpecificationRequest{
				{InstanceId: &id, CpuCredits: new("standard")}, {InstanceId: &steady, CpuCredits: new("standard")},
			},
		}))(a)
		equal(a, "the success", *credits.SuccessfulInstanceCreditSpecifications[0].InstanceId, id)
		equal(a, "the failure", credits.UnsuccessfulInstanceCreditSpecifications[0].Error.Code, "InstanceCreditSpecification.NotSupported")

		attach := func(groups ...string) string {
			return code(a.ec2.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{InstanceId: &id, Groups: groups}))
		}
		equal(a, "one group", attach(ec2test.WebGroup), "")
		equal(a, "six groups", attach("1", "2", "3", "4", "5", "6"), "SecurityGroupsPerInterfaceLimitExceeded")

		associate := func(name string) string {
			return code(a.ec2.AssociateIamInstanceProfile(ctx, &ec2.AssociateIamInstanceProfileInput{
				InstanceId: &id, IamInstanceProfile: &types.IamInstanceProfileSpecification{Name: &name},
			}))
		}
		equal(a, "profiles", []string{associate("admin"), associate("writer"), associate("reader")},
			[]string{"InvalidParameterValue", "", "IncorrectState"})
		associations := must(a.ec2.DescribeIamInstanceProfileAssociations(ctx,
			&ec2.DescribeIamInstanceProfileAssociationsInput{Filters: filter("instance-id", id)}))(a)
		equal(a, "the association", *associations.IamInstanceProfileAssociations[0].IamInstanceProfile.Arn,
			*a.describe(id).IamInstanceProfile.Arn)

		a.stopChecking(id)
		must(a.ec2.ModifyInstanceMetadataOptions(ctx,
			&ec2.ModifyInstanceMetadataOptionsInput{InstanceId: &id, HttpPutResponseHopLimit: aws.Int32(3)}))(a)
		must(a.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: []types.Tag{{Key: new("k"), Value: new("v")}}}))(a)
		i := a.cloud.Instance(id)
		equal(a, "the instance", append(i.Groups, i.Credits, i.Profile, i.Tags["k"]), []string{ec2test.WebGroup, "standard", "writer", "v"})
		equal(a, "the hop limit", i.Metadata.HopLimit, 3)
		equal(a, "the check", *a.describe(id).SourceDestCheck, false)
	})
}

func TestARouteOutlivesItsInstanceAsABlackhole(t *testing.T) {
	inBubble(t, func(a *account) {
		const destination = "172.20.0.0/24"
		id := a.launch()
		described := func() []string {
			tables := must(a.ec2.DescribeRouteTables(a.Context(),
				&ec2.DescribeRouteTablesInput{Filters: filter("vpc-id", ec2test.VPC)}))(a).RouteTables
			equal(a, "the main table", *tables[0].Associations[0].Main, true)
			route := tables[1].Routes[2]
			return []string{string(route.State), *route.NetworkInterfaceId, aws.ToString(route.InstanceId)}
		}
		must(a.route(id, destination))(a)
		a.cloud.PlantRoute(ec2test.RouteTableA, "172.21.0.0/24")
		equal(a, "a taken destination", code(a.route(id, "172.21.0.0/24")), "RouteAlreadyExists")
		equal(a, "the route", described(), []string{"active", a.cloud.Instance(id).InterfaceID, id})
		must(a.terminate(id))(a)
		equal(a, "the route", described(), []string{"blackhole", a.cloud.Instance(id).InterfaceID, ""})
		must(a.unroute(destination))(a)
		equal(a, "deleting twice", code(a.unroute(destination)), "InvalidRoute.NotFound")
		equal(a, "a route to nothing", code(a.route(id, destination)), "InvalidNetworkInterfaceID.NotFound")
		equal(a, "the routes", len(a.cloud.Routes()), 1)
	})
}
