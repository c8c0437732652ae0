package ec2

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"github.com/cellactor/cellactor/internal/podspec"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/annotation"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/provider"
)

// newProfileTakes is how long a step sits out EC2's denial of a profile that may
// only just have been made.
const newProfileTakes = 15 * time.Second

// Fit implements provider.Cloud.
func (p *Provider) Fit(ctx context.Context, id string, fitting provider.Fitting, wishes annotation.Settings) error {
	// The allow-lists may have changed since the pod was admitted.
	if err := p.Permit(wishes); err != nil {
		return fault.New(fault.Permanent, "%v", err)
	}
	machine, err := p.machine(ctx, id)
	if err != nil {
		return stepError(err)
	}
	switch fitting {
	case provider.Credits:
		err = p.fitCredits(ctx, machine, podspec.IsTrue(wishes.SustainedCPU))
	case provider.SecurityGroups:
		err = p.fitGroups(ctx, id, wishes.SecurityGroups)
	case provider.Profile:
		err = p.fitProfile(ctx, id, wishes.InstanceProfile)
	case provider.Routes:
		err = p.fitRoutes(ctx, machine, wishes.CloudRoutes)
	default:
		err = fault.New(fault.Permanent, "there is no fitting %q", fitting)
	}
	return stepError(err)
}

// fitCredits ends the unlimited credits that a burstable instance boots with,
// unless the pod pays for them.
func (p *Provider) fitCredits(ctx context.Context, machine events.Machine, sustained bool) error {
	if t, _ := p.survey.Load().instanceType(machine.InstanceType); !t.Burstable || sustained {
		return nil
	}
	_, err := p.standardCredits.ask(ctx, machine.ID)
	return err
}

func (p *Provider) setStandardCredits(ctx context.Context, ids []string) (map[string]answer[struct{}], error) {
	var request ec2.ModifyInstanceCreditSpecificationInput
	for _, id := range ids {
		request.InstanceCreditSpecifications = append(request.InstanceCreditSpecifications,
			types.InstanceCreditSpecificationRequest{InstanceId: &id, CpuCredits: new("standard")})
	}
	result, err := p.api.ec2.ModifyInstanceCreditSpecification(ctx, &request)
	if err != nil {
		return nil, err
	}
	answers := map[string]answer[struct{}]{}
	for _, item := range result.UnsuccessfulInstanceCreditSpecifications {
		cause := cmp.Or(item.Error, &types.UnsuccessfulInstanceCreditSpecificationItemError{})
		answers[aws.ToString(item.InstanceId)] = answer[struct{}]{err: &smithy.GenericAPIError{Code: string(cause.Code), Message: aws.ToString(cause.Message)}}
	}
	return answers, nil
}

// fitGroups names those that the instance has too, since EC2 replaces the whole list.
func (p *Provider) fitGroups(ctx context.Context, id string, wanted []string) error {
	instance, err := p.visible(ctx, id)
	if err != nil {
		return err
	}
	groups := slices.Clone(wanted)
	for _, group := range instance.SecurityGroups {
		groups = append(groups, aws.ToString(group.GroupId))
	}
	slices.Sort(groups)
	_, err = p.api.ec2.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{InstanceId: &id, Groups: slices.Compact(groups)})
	return err
}

// fitProfile lets the pod, which is one hop further than the agent, reach the
// profile's credentials. A cell has one pod, so any association is this one.
func (p *Provider) fitProfile(ctx context.Context, id, profile string) error {
	_, err := p.api.ec2.ModifyInstanceMetadataOptions(ctx, &ec2.ModifyInstanceMetadataOptionsInput{
		InstanceId: &id, HttpTokens: types.HttpTokensStateRequired, HttpEndpoint: types.InstanceMetadataEndpointStateEnabled, HttpPutResponseHopLimit: new(int32(2)),
	})
	if err != nil {
		return err
	}
	specification := &types.IamInstanceProfileSpecification{Name: &profile}
	if arn.IsARN(profile) {
		specification = &types.IamInstanceProfileSpecification{Arn: &profile}
	}
	patientUntil := time.Now().Add(newProfileTakes)
	return await(ctx, id+" has its instance profile", func() (bool, error) {
		found, err := p.api.ec2.DescribeIamInstanceProfileAssociations(ctx,
			&ec2.DescribeIamInstanceProfileAssociationsInput{Filters: []types.Filter{filter("instance-id", id)}})
		if err != nil {
			return false, err
		}
		if len(found.IamInstanceProfileAssociations) > 0 {
			instance, err := p.visible(ctx, id)
			return err == nil && found.IamInstanceProfileAssociations[0].State == types.IamInstanceProfileAssociationStateAssociated &&
				(instance.MetadataOptions == nil || instance.MetadataOptions.State != types.InstanceMetadataOptionsStatePending), err
		}
		_, err = p.api.ec2.AssociateIamInstanceProfile(ctx, &ec2.AssociateIamInstanceProfileInput{InstanceId: &id, IamInstanceProfile: specification})
		// IncorrectState is for an association that the listing does not show yet.
		if code := codeOf(err); (code == "IncorrectState" || code == "InvalidParameterValue") && time.Now().Before(patientUntil) {
			return false, nil
		}
		return false, err
	})
}
