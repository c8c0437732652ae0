package ec2

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/provider"
)

// Fit implements provider.Cloud.
func (p *Provider) Fit(ctx context.Context, id string, setupStep provider.SetupStep, options annotation.Settings) error {
	// The allow-lists may have changed since the pod was admitted.
	if err := p.Permit(options); err != nil {
		return fault.New(fault.Permanent, "%v", err)
	}
	return p.persist(ctx, id, func() error { return stepError(p.fit(ctx, id, setupStep, options)) })
}

// fit looks at the instance first. A repeat then spends nothing of a small bucket on
// what is done, and no change is asked of an instance that EC2 does not show yet,
// which a policy that goes by tags would refuse, with the rest of its batch.
func (p *Provider) fit(ctx context.Context, id string, setupStep provider.SetupStep, options annotation.Settings) error {
	machine, err := p.machine(ctx, id)
	if err != nil || setupStep == provider.Credits && !p.needsStandardCredits(machine, options) {
		return err
	}
	instance, err := p.visible(ctx, id)
	if err != nil {
		return err
	}
	switch setupStep {
	case provider.Credits:
		_, err := p.standardCredits.ask(ctx, id)
		return err
	case provider.SecurityGroups:
		return p.fitGroups(ctx, instance, options.SecurityGroups)
	case provider.Profile:
		return p.fitProfile(ctx, instance, options.InstanceProfile)
	case provider.Routes:
		return p.fitRoutes(ctx, instance, machine, options.CloudRoutes)
	}
	return fault.New(fault.Permanent, "there is no setup step %q", setupStep)
}

// needsStandardCredits reports whether the instance has booted with unlimited
// credits that its pod does not pay for.
func (p *Provider) needsStandardCredits(machine events.Machine, options annotation.Settings) bool {
	t, _ := p.survey.Load().instanceType(machine.InstanceType)
	return t.Burstable && !podspec.IsTrue(options.SustainedCPU)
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
		answers[aws.ToString(item.InstanceId)] = answer[struct{}]{
			err: itemError{&smithy.GenericAPIError{Code: string(cause.Code), Message: aws.ToString(cause.Message)}},
		}
	}
	return answers, nil
}

// fitGroups names those that the instance has too, since EC2 replaces the whole list.
func (p *Provider) fitGroups(ctx context.Context, instance *types.Instance, wanted []string) error {
	var has []string
	for _, group := range instance.SecurityGroups {
		has = append(has, aws.ToString(group.GroupId))
	}
	groups := union(has, wanted)
	if len(groups) == len(has) {
		return nil
	}
	_, err := p.api.ec2.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{InstanceId: instance.InstanceId, Groups: groups})
	return err
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
