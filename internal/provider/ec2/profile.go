package ec2

import (
	"cmp"
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// newProfileTakes is how long a step sits out EC2's denial of a profile that may
// only just have been made.
const newProfileTakes = 15 * time.Second

// podHops lets the pod, which is one hop further than the agent, reach the metadata service.
const podHops = 2

// fitProfile takes any association for the one that it wants, since a cell has one pod.
func (p *Provider) fitProfile(ctx context.Context, instance *types.Instance, profile string) error {
	id := aws.ToString(instance.InstanceId)
	if aws.ToInt32(metadataOf(instance).HttpPutResponseHopLimit) != podHops {
		_, err := p.api.ec2.ModifyInstanceMetadataOptions(ctx, &ec2.ModifyInstanceMetadataOptionsInput{
			InstanceId: &id, HttpTokens: types.HttpTokensStateRequired, HttpEndpoint: types.InstanceMetadataEndpointStateEnabled,
			HttpPutResponseHopLimit: new(int32(podHops)),
		})
		if err != nil {
			return err
		}
	}
	if instance.IamInstanceProfile == nil {
		if err := p.associate(ctx, id, profile); err != nil {
			return err
		}
	}
	return await(ctx, id+" has its instance profile", func() (bool, error) {
		if associated, err := p.associations.ask(ctx, id); !associated {
			return false, err
		}
		instance, err := p.visible(ctx, id)
		return err == nil && metadataOf(instance).State != types.InstanceMetadataOptionsStatePending, err
	})
}

func metadataOf(instance *types.Instance) *types.InstanceMetadataOptionsResponse {
	return cmp.Or(instance.MetadataOptions, &types.InstanceMetadataOptionsResponse{})
}

func (p *Provider) associate(ctx context.Context, id, profile string) error {
	specification := &types.IamInstanceProfileSpecification{Name: &profile}
	if arn.IsARN(profile) {
		specification = &types.IamInstanceProfileSpecification{Arn: &profile}
	}
	var firstDenied time.Time
	return await(ctx, "EC2 knows the instance profile "+profile, func() (bool, error) {
		_, err := p.api.ec2.AssociateIamInstanceProfile(ctx,
			&ec2.AssociateIamInstanceProfileInput{InstanceId: &id, IamInstanceProfile: specification})
		switch codeOf(err) {
		case "IncorrectState": // There is an association, which the instance did not show yet.
			return true, nil
		case "InvalidParameterValue":
			if firstDenied = cmp.Or(firstDenied, time.Now()); time.Since(firstDenied) < newProfileTakes {
				return false, nil
			}
		}
		return true, err
	})
}

// describeAssociations tells of each instance whether it has a profile in effect.
func (p *Provider) describeAssociations(ctx context.Context, ids []string) (map[string]answer[bool], error) {
	pages := ec2.NewDescribeIamInstanceProfileAssociationsPaginator(p.api.ec2,
		&ec2.DescribeIamInstanceProfileAssociationsInput{Filters: []types.Filter{filter("instance-id", ids...)}, MaxResults: new(int32(1000))})
	found, err := all(ctx, pages, func(page *ec2.DescribeIamInstanceProfileAssociationsOutput) []types.IamInstanceProfileAssociation {
		return page.IamInstanceProfileAssociations
	})
	answers := map[string]answer[bool]{}
	for _, association := range found {
		if association.State == types.IamInstanceProfileAssociationStateAssociated {
			answers[aws.ToString(association.InstanceId)] = answer[bool]{value: true}
		}
	}
	return answers, err
}
