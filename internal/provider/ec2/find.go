package ec2

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/provider"
)

var _ provider.Finder = (*Provider)(nil)

// Find implements provider.Finder. No filter can ask for the absence of a tag, so
// it pages through the cells of every cluster too.
func (p *Provider) Find(ctx context.Context) ([]provider.Instance, error) {
	listed, err := p.describe(ctx, filter("instance-state-name", "pending", "running", "stopping", "stopped"))
	if err != nil {
		return nil, err
	}
	var found []provider.Instance
	for _, instance := range listed {
		// A cell whose tag was taken off is still one.
		_, isCell := p.roster.machine(aws.ToString(instance.InstanceId))
		if !isCell && !slices.ContainsFunc(instance.Tags, func(tag types.Tag) bool { return aws.ToString(tag.Key) == tagCluster }) {
			found = append(found, p.asHost(instance))
		}
	}
	return found, nil
}

func (p *Provider) asHost(instance types.Instance) provider.Instance {
	labels := map[string]string{
		corev1.LabelInstanceTypeStable: string(instance.InstanceType),
		corev1.LabelTopologyZone:       aws.ToString(cmp.Or(instance.Placement, &types.Placement{}).AvailabilityZone),
		corev1.LabelTopologyRegion:     p.Region,
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return provider.Instance{
		ID: aws.ToString(instance.InstanceId), Name: tagOf(instance, tagName), Address: aws.ToString(instance.PrivateIpAddress),
		Labels: labels, Capacity: p.survey.Load().capacity(string(instance.InstanceType)),
	}
}

// capacity is nil for a type that the zones of our subnets do not have.
func (s *survey) capacity(name string) corev1.ResourceList {
	t, known := s.instanceType(name)
	if !known {
		return nil
	}
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(t.VCPUs, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(t.MemoryMiB*mib, resource.BinarySI),
	}
	if t.GPUs > 0 {
		capacity[podspec.GPU] = *resource.NewQuantity(t.GPUs, resource.DecimalSI)
	}
	return capacity
}
