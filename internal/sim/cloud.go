package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/provider"
)

const bootTime = 100 * time.Millisecond

var instanceTypes = []provider.InstanceType{
	{Name: "small", MilliCPU: 1000, MemoryBytes: 1 << 30},
	{Name: "large", MilliCPU: 8000, MemoryBytes: 8 << 30},
}

var errCloud = errors.New("the provider has an internal error")

// The cloud is a provider that keeps the contract, and is as unhelpful as that allows.
type cloud struct {
	*world
	machines []*machine
	byID     map[string]*machine
	launches map[string][]events.Machine
	// listings are those given so far, for a stale one to be drawn from.
	listings [][]events.Machine
}

func newCloud(w *world) cloud {
	return cloud{world: w, byID: map[string]*machine{}, launches: map[string][]events.Machine{}}
}

func (c *cloud) Launch(_ context.Context, id string, shape events.Shape, count int) ([]events.Machine, error) {
	c.oracle.launching(id)
	if machines, repeated := c.launches[id]; repeated {
		c.reach(launchRepeated)
		return machines, nil
	}
	switch {
	case c.strikes(launchFails):
		return nil, errCloud
	case c.strikes(noCapacity):
		return nil, fault.New(fault.NoCapacity, "there is no capacity for %s", shape.InstanceType)
	case count > 1 && c.strikes(partialLaunch):
		count--
	}
	for range count {
		c.launches[id] = append(c.launches[id], c.add(id, shape.InstanceType, !c.strikes(cellNeverBoots)).Machine)
	}
	if !c.oracle.launches.latest[events.LaunchKey(id)].State.Summary().Open {
		c.reached.add("late launch")
	}
	c.requireWithinLimit()
	if c.strikes(launchOnlySeemsToFail) {
		return nil, errCloud
	}
	return c.launches[id], nil
}

func (c *cloud) add(launch, instanceType string, boots bool) *machine {
	m := &machine{world: c.world, heartbeat: c.config.Health.Heartbeat, Machine: events.Machine{
		ID: fmt.Sprint("cell-", len(c.machines)+1), Launch: launch, Provider: "sim", InstanceType: instanceType,
	}}
	c.machines, c.byID[m.ID] = append(c.machines, m), m
	if boots {
		c.after(bootTime, m.join)
	}
	return m
}

// plantOrphan adds a machine of a launch that the log has never had.
func (c *cloud) plantOrphan() { c.add(c.newID("lost-"), instanceTypes[0].Name, false) }

func (c *cloud) existing() []*machine {
	return slices.DeleteFunc(slices.Clone(c.machines), func(m *machine) bool { return m.terminated })
}

func (c *cloud) List(context.Context) ([]events.Machine, error) {
	switch {
	case c.strikes(listingFails):
		return nil, errCloud
	case len(c.listings) > 0 && c.strikes(staleListing):
		return pick(c.world, c.listings...), nil
	}
	var listing []events.Machine
	for _, m := range c.existing() {
		listing = append(listing, m.Machine)
	}
	c.listings = append(c.listings, listing)
	return listing, nil
}

func (c *cloud) Gone(_ context.Context, id string) (bool, error) {
	return c.byID[id].stopped && !c.strikes(staleProbe), nil
}

func (c *cloud) Terminate(_ context.Context, id string) error {
	c.oracle.terminating(id)
	if c.strikes(terminationFails) {
		return errCloud
	}
	c.byID[id].terminate()
	return nil
}

func (*cloud) InstanceTypes(context.Context) ([]provider.InstanceType, error) {
	return instanceTypes, nil
}

func (*cloud) Traits() provider.Traits { return provider.Traits{Name: "sim", ChoosesType: true} }
