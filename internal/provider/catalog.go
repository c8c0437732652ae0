package provider

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/annotation"
	"github.com/cellactor/cellactor/internal/podspec"
)

// A Catalog chooses among a provider's instance types.
type Catalog struct {
	// Types is in order of preference: the smallest first.
	Types       []InstanceType
	ChoosesType bool
}

// CatalogOf asks a provider what it can launch.
func CatalogOf(ctx context.Context, p Provider) (Catalog, error) {
	types, err := p.InstanceTypes(ctx)
	if err != nil {
		return Catalog{}, fmt.Errorf("list instance types: %w", err)
	}
	if len(types) == 0 {
		return Catalog{}, fmt.Errorf("the provider %s has no instance type", p.Traits().Name)
	}
	types = slices.SortedStableFunc(slices.Values(types), func(a, b InstanceType) int {
		return cmp.Or(cmp.Compare(a.MilliCPU, b.MilliCPU), cmp.Compare(a.MemoryBytes, b.MemoryBytes))
	})
	return Catalog{Types: types, ChoosesType: p.Traits().ChoosesType}, nil
}

// Type finds an instance type by its name.
func (c Catalog) Type(name string) (InstanceType, bool) {
	if at := slices.IndexFunc(c.Types, func(t InstanceType) bool { return t.Name == name }); at >= 0 {
		return c.Types[at], true
	}
	return InstanceType{}, false
}

// Fitting names the types that can run an admitted pod, the best first. If none
// can, the refusal says what stands in the way.
func (c Catalog) Fitting(pod *corev1.Pod) ([]string, error) {
	cpu, memory := podspec.Request(pod, corev1.ResourceCPU), podspec.Request(pod, corev1.ResourceMemory)
	allowed, err := c.allowed(pod)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, t := range allowed {
		if cpu.Cmp(*t.cpu()) <= 0 && memory.Cmp(*t.memory()) <= 0 {
			names = append(names, t.Name)
		}
	}
	if len(names) == 0 {
		largest := allowed[len(allowed)-1]
		return nil, commands.RefuseField("spec.containers[0].resources.requests",
			"no instance type fits the pod's requests of %s CPU and %s of memory; the largest, %s, has %s and %s",
			&cpu, &memory, largest.Name, largest.cpu(), largest.memory())
	}
	return names, nil
}

func (c Catalog) allowed(pod *corev1.Pod) ([]InstanceType, error) {
	settings, _ := annotation.Parse(pod.Annotations) // Admission has refused bad ones.
	if !c.ChoosesType || settings.InstanceType == "" {
		return c.Types, nil
	}
	allowed := slices.DeleteFunc(slices.Clone(c.Types), func(t InstanceType) bool {
		matches, _ := path.Match(settings.InstanceType, t.Name)
		return !matches
	})
	if len(allowed) == 0 {
		return nil, commands.RefuseField("metadata.annotations[cellactor/instance-type]",
			"no instance type matches %q", settings.InstanceType)
	}
	return allowed, nil
}

// Capacity gives the amounts as a node states them.
func (t InstanceType) Capacity() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *t.cpu(), corev1.ResourceMemory: *t.memory()}
}

func (t InstanceType) cpu() *resource.Quantity {
	return resource.NewMilliQuantity(t.MilliCPU, resource.DecimalSI)
}

func (t InstanceType) memory() *resource.Quantity {
	return resource.NewQuantity(t.MemoryBytes, resource.BinarySI)
}
