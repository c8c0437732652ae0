package ec2test_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

func TestTheNetworkAndImagesAreDescribed(t *testing.T) {
	inBubble(t, func(a *account) {
		ctx := a.Context()
		subnet := must(a.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: []string{ec2test.SubnetB}}))(a).Subnets[0]
		equal(a, "the subnet", []string{*subnet.AvailabilityZone, *subnet.VpcId, *subnet.CidrBlock},
			[]string{ec2test.ZoneB, ec2test.VPC, "10.90.16.0/20"})
		equal(a, "its free addresses", *subnet.AvailableIpAddressCount, 4091)
		groups := must(a.ec2.DescribeSecurityGroups(ctx,
			&ec2.DescribeSecurityGroupsInput{Filters: filter("group-name", "default")}))(a).SecurityGroups
		equal(a, "the default group", *groups[0].GroupId, ec2test.DefaultGroup)

		parameters := ssm.NewFromConfig(a.config)
		const gpu = "/aws/service/deeplearning/ami/arm64/base-oss-nvidia-driver-gpu-amazon-linux-2023/latest/ami-id"
		id := must(parameters.GetParameter(ctx, &ssm.GetParameterInput{Name: new(gpu)}))(a).Parameter.Value
		image := must(a.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{*id}}))(a).Images[0]
		equal(a, "the image", []string{string(image.Architecture), string(image.State), *image.RootDeviceName},
			[]string{"arm64", "available", "/dev/xvda"})
		equal(a, "its size", *image.BlockDeviceMappings[0].Ebs.VolumeSize, 30)
		equal(a, "another parameter", code(parameters.GetParameter(ctx, &ssm.GetParameterInput{Name: new("/x")})), "ParameterNotFound")
	})
}

func TestTypesAreDescribed(t *testing.T) {
	inBubble(t, func(a *account) {
		ctx := a.Context()
		a.cloud.SetPageSize(10)
		all := map[types.InstanceType]types.InstanceTypeInfo{}
		for pages := ec2.NewDescribeInstanceTypesPaginator(a.ec2, nil); pages.HasMorePages(); {
			for _, info := range must(pages.NextPage(ctx))(a).InstanceTypes {
				all[info.InstanceType] = info
			}
		}
		equal(a, "the types", len(all), len(ec2test.InstanceTypes))
		big := all["g4dn.12xlarge"]
		equal(a, "the size", []int32{
			*big.VCpuInfo.DefaultVCpus, int32(*big.MemoryInfo.SizeInMiB), *big.GpuInfo.Gpus[0].Count,
		}, []int32{48, 196608, 4})
		small := all["t4g.small"]
		equal(a, "a plain burstable type", small.GpuInfo == nil && small.NeuronInfo == nil && *small.BurstablePerformanceSupported, true)

		offerings := must(a.ec2.DescribeInstanceTypeOfferings(ctx, &ec2.DescribeInstanceTypeOfferingsInput{
			LocationType: "availability-zone", Filters: filter("instance-type", ec2test.PatchyType),
		}))(a).InstanceTypeOfferings
		equal(a, "the zones", len(offerings), 2)
		prices := must(a.ec2.DescribeSpotPriceHistory(ctx, &ec2.DescribeSpotPriceHistoryInput{
			InstanceTypes: []types.InstanceType{"m4.large"}, ProductDescriptions: []string{"Linux/UNIX"}, StartTime: new(time.Now()),
		}))(a).SpotPriceHistory
		equal(a, "the spot prices", []string{*prices[0].SpotPrice, *prices[2].SpotPrice}, []string{"0.030000", "0.040000"})
	})
}

func TestThePriceListHonoursFilters(t *testing.T) {
	inBubble(t, func(a *account) {
		input := &pricing.GetProductsInput{ServiceCode: new("AmazonEC2")}
		for field, value := range map[string]string{
			"regionCode": ec2test.Region, "operatingSystem": "Linux", "preInstalledSw": "NA", "capacitystatus": "Used", "tenancy": "Shared",
		} {
			input.Filters = append(input.Filters, pricingtypes.Filter{Type: "TERM_MATCH", Field: &field, Value: &value})
		}
		list := must(pricing.NewFromConfig(a.config).GetProducts(a.Context(), input))(a).PriceList
		equal(a, "the products", len(list), len(ec2test.InstanceTypes))
		var entry struct {
			Product struct{ Attributes map[string]string }
			Terms   struct {
				OnDemand map[string]struct {
					PriceDimensions map[string]struct{ PricePerUnit struct{ USD string } }
				}
			}
		}
		testbed.Must(a, json.Unmarshal([]byte(list[0]), &entry))
		got := []string{entry.Product.Attributes["instanceType"]}
		for _, term := range entry.Terms.OnDemand {
			for _, dimension := range term.PriceDimensions {
				got = append(got, dimension.PricePerUnit.USD)
			}
		}
		equal(a, "the first", got, []string{"t3.nano", "0.0052000000"})
	})
}

func TestPermissionsAndQuotasAreReported(t *testing.T) {
	inBubble(t, func(a *account) {
		ctx, roles := a.Context(), iam.NewFromConfig(a.config)
		a.cloud.SetQuota(ec2test.GPUQuota, 8)
		quota := must(servicequotas.NewFromConfig(a.config).GetServiceQuota(ctx,
			&servicequotas.GetServiceQuotaInput{ServiceCode: new("ec2"), QuotaCode: new(ec2test.GPUQuota)}))(a)
		equal(a, "the quota", *quota.Quota.Value, 8)
		equal(a, "the caller", *must(sts.NewFromConfig(a.config).GetCallerIdentity(ctx, nil))(a).Arn, ec2test.CallerARN)

		role := must(roles.GetRole(ctx, &iam.GetRoleInput{RoleName: new("controller")}))(a).Role
		a.cloud.Deny("iam:GetRole")
		equal(a, "a denied call", code(roles.GetRole(ctx, &iam.GetRoleInput{RoleName: role.RoleName})), "AccessDenied")
		results := must(roles.SimulatePrincipalPolicy(ctx, &iam.SimulatePrincipalPolicyInput{
			PolicySourceArn: role.Arn, ActionNames: []string{"ec2:RunInstances", "iam:GetRole"},
		}))(a).EvaluationResults
		equal(a, "the decisions", results[0].EvalDecision+" "+results[1].EvalDecision, "allowed implicitDeny")
	})
}

func (a *account) registryLogin() (user, password string) {
	a.Helper()
	data := must(ecr.NewFromConfig(a.config).GetAuthorizationToken(a.Context(), nil))(a).AuthorizationData[0]
	equal(a, "the token's hours", time.Until(*data.ExpiresAt).Round(time.Hour), 12*time.Hour)
	user, password, _ = strings.Cut(string(must(base64.StdEncoding.DecodeString(*data.AuthorizationToken))(a)), ":")
	return user, password
}

func TestARegistryTokenKnowsItsRoleAndExpires(t *testing.T) {
	inBubble(t, func(a *account) {
		a.config.Credentials = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(a.config), "arn:aws:iam::123456789012:role/puller",
			func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = "pull" })
		user, password := a.registryLogin()
		identity, valid := a.cloud.ECRToken(user, password)
		equal(a, "the identity", identity, "arn:aws:sts::123456789012:assumed-role/puller/pull")
		equal(a, "valid at first", valid, true)
		time.Sleep(12 * time.Hour)
		_, valid = a.cloud.ECRToken(user, password)
		equal(a, "valid later", valid, false)
	})
}
