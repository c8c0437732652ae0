package provider

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/annotation"
)

// In each market a pod falls back through at most maxChoices types, none of them
// over maxMarkup times the price of the best. Past that, waiting is the better deal.
const (
	maxChoices = 10
	maxMarkup  = 2
)

// defaultArchitecture is for a pod that could run on either.
const defaultArchitecture = "amd64"

// A Fit is what a catalog has for a need.
type Fit struct {
	// Choices are worth buying, the best first. There is at least one.
	Choices []Choice
	// need has its architecture settled.
	need Need
}

// A Choice is a kind of cell, and the places that sell it.
type Choice struct {
	// Kind is a shape without its place.
	Kind events.Shape
	// Places has the best first.
	Places []Place

	rank float64
}

// A Place is a shape that can be launched.
type Place struct {
	Shape events.Shape
	// HourlyPrice is 0 if it is not known, and Cost is as Catalog.Cost gives it.
	HourlyPrice, Cost float64
}

// KindOf takes the place off a shape: a pod does not mind where its cell is.
func KindOf(shape events.Shape) events.Shape {
	shape.Zone, shape.Subnet = "", ""
	return shape
}

// Fit chooses for a need. If nothing fits, the refusal says what stands in the way.
func (c Catalog) Fit(need Need) (Fit, error) {
	types, err := c.candidates(need)
	if err != nil {
		return Fit{}, err
	}
	if need.Architecture == "" {
		need.Architecture = defaultArchitecture
		if !slices.ContainsFunc(types, need.runsOn) {
			need.Architecture = types[0].Architecture
		}
		types = keep(types, need.runsOn)
	}
	fit := Fit{need: need}
	for _, market := range need.markets() {
		fit.Choices = append(fit.Choices, c.choices(need, types, market)...)
	}
	if len(fit.Choices) == 0 {
		return Fit{}, commands.RefuseField("metadata.annotations[cellactor/launch-type]",
			"no instance type that fits the pod is sold as %s in the configured subnets", cmp.Or(need.launchType, annotation.OnDemand))
	}
	if disk := fit.Choices[0].Kind.DiskGiB; disk > annotation.MaxVolumeGiB {
		return Fit{}, commands.RefuseField("spec.containers[0].resources.requests[ephemeral-storage]",
			"the pod needs a disk of %d GiB, and the largest has %d", disk, annotation.MaxVolumeGiB)
	}
	return fit, nil
}

// Warm gives the choice for a warm pool of a type or, without one, of the type
// that a pod with no requests gets.
func (c Catalog) Warm(instanceType string) (Choice, error) {
	need := Need{milliCPU: c.DefaultSize.MilliCPU, memoryBytes: c.DefaultSize.MemoryBytes}
	if instanceType != "" {
		if _, known := c.Type(instanceType); !known {
			return Choice{}, fmt.Errorf("there is no instance type %q; leave it out for the default", instanceType)
		}
		need = Need{pattern: instanceType}
	}
	fit, err := c.Fit(need)
	if err != nil {
		return Choice{}, err
	}
	return fit.Choices[0], nil
}

// Serves reports whether a cell that is there already would do, whatever its price.
func (c Catalog) Serves(kind events.Shape, fit Fit) bool {
	t, known := c.Type(kind.InstanceType)
	need := fit.need
	return known && (need.pattern == "" || need.names(t)) && need.runsOn(t) && need.fitsIn(t) &&
		slices.Contains(need.markets(), kind.Market) && kind.DiskGiB >= c.diskGiB(need, t) && kind.PrivateOnly == need.privateOnly
}

func (c Catalog) candidates(need Need) ([]InstanceType, error) {
	named := keep(c.Types, need.names)
	if len(named) == 0 {
		return nil, commands.RefuseField("metadata.annotations[cellactor/instance-type]", "no instance type matches %q", need.pattern)
	}
	running := keep(named, need.runsOn)
	if len(running) == 0 {
		return nil, commands.RefuseField("spec.nodeSelector", "the pod needs the architecture %s, and no instance type that it may have here is of that", need.Architecture)
	}
	fitting := keep(running, need.fitsIn)
	if len(fitting) == 0 {
		largest := running[len(running)-1]
		asked := describe(need.milliCPU, need.memoryBytes, need.gpus)
		has := describe(largest.MilliCPU, largest.MemoryBytes, largest.GPUs)
		if largest.BaselineMilliCPU > 0 && !need.sustained {
			has += fmt.Sprintf(", and only %dm CPU without cellactor/sustained-cpu", largest.BaselineMilliCPU)
		}
		return nil, commands.RefuseField("spec.containers[0].resources.requests",
			"no instance type fits the pod's requests of %s; the largest, %s, has %s", asked, largest.Name, has)
	}
	return fitting, nil
}

func describe(milliCPU, memoryBytes, gpus int64) string {
	cpu, memory := resource.NewMilliQuantity(milliCPU, resource.DecimalSI), resource.NewQuantity(memoryBytes, resource.BinarySI)
	if gpus > 0 {
		return fmt.Sprintf("%s CPU, %d GPU and %s of memory", cpu, gpus, memory)
	}
	return fmt.Sprintf("%s CPU and %s of memory", cpu, memory)
}

// choices takes the types with the smallest first, which settles a tie in price.
func (c Catalog) choices(need Need, types []InstanceType, market events.Market) []Choice {
	var choices []Choice
	for _, t := range types {
		kind := events.Shape{InstanceType: t.Name, Market: market, DiskGiB: c.diskGiB(need, t), PrivateOnly: need.privateOnly}
		if places := c.places(kind, t); len(places) > 0 {
			choices = append(choices, Choice{kind, places, cmp.Or(places[0].HourlyPrice, t.highPrice()) + need.surcharge(t)})
		}
	}
	slices.SortStableFunc(choices, func(a, b Choice) int { return cmp.Compare(a.rank, b.rank) })
	for i, choice := range choices {
		if i == maxChoices || choice.rank > maxMarkup*choices[0].rank {
			return choices[:i]
		}
	}
	return choices
}

func (c Catalog) places(kind events.Shape, t InstanceType) []Place {
	if !c.Cloud {
		return []Place{{Shape: kind}}
	}
	var places []Place
	for _, offer := range t.Offers {
		if shape := kind; offer.Market == kind.Market {
			shape.Zone, shape.Subnet = offer.Zone, offer.Subnet
			places = append(places, Place{shape, offer.HourlyPrice, cmp.Or(offer.HourlyPrice, t.highPrice())})
		}
	}
	slices.SortStableFunc(places, func(a, b Place) int { return cmp.Compare(a.Cost, b.Cost) })
	return places
}

func keep(types []InstanceType, wanted func(InstanceType) bool) []InstanceType {
	return slices.DeleteFunc(slices.Clone(types), func(t InstanceType) bool { return !wanted(t) })
}
