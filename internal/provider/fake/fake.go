// Package fake is a provider whose cells are in memory and run no container. It
// is for tests and benchmarks: each cell has the real agent, and all share one
// connection. They end with the process.
package fake

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/workload"
)

// Name labels the cells wherever they show.
const Name = "fake"

var types = []provider.InstanceType{
	{Name: "fake.small", Architecture: runtime.GOARCH, MilliCPU: 2000, MemoryBytes: 2 << 30},
	{Name: "fake.medium", Architecture: runtime.GOARCH, MilliCPU: 8000, MemoryBytes: 32 << 30},
	{Name: "fake.large", Architecture: runtime.GOARCH, MilliCPU: 64000, MemoryBytes: 256 << 30},
}

// An Uplink runs the cells' agents, as uplink.Uplink does.
type Uplink interface {
	workload.Observer
	Add(agent.Config) error
	Remove(node string)
	Stop()
}

// A Provider implements provider.Provider.
type Provider struct {
	uplink    Uplink
	heartbeat time.Duration

	mu       sync.Mutex
	launches map[string][]events.Machine
	cells    map[string]cell
}

type cell struct {
	machine events.Machine
	life    context.Context
	stop    context.CancelFunc
}

// New makes a provider whose cells' agents run on an uplink.
func New(link Uplink, heartbeat time.Duration) *Provider {
	return &Provider{uplink: link, heartbeat: heartbeat, launches: map[string][]events.Machine{}, cells: map[string]cell{}}
}

// Launch implements provider.Provider.
func (p *Provider) Launch(_ context.Context, id string, shape events.Shape, count int) ([]events.Machine, error) {
	size, known := provider.Catalog{Types: types}.Type(shape.InstanceType)
	if !known {
		return nil, fault.New(fault.Permanent, "there is no instance type %q", shape.InstanceType)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := len(p.launches[id]); i < count; i++ {
		machine := events.Machine{ID: fmt.Sprintf("%s-%.13s-%d", Name, id, i), Launch: id, Provider: Name, Shape: shape}
		if err := p.boot(machine, size); err != nil {
			return nil, err
		}
		p.launches[id] = append(p.launches[id], machine)
	}
	return slices.Clone(p.launches[id]), nil
}

func (p *Provider) boot(machine events.Machine, size provider.InstanceType) error {
	ctx, stop := context.WithCancel(context.Background())
	p.cells[machine.ID] = cell{machine, ctx, stop}
	return p.uplink.Add(agent.Config{
		Node:      machine.ID,
		Heartbeat: p.heartbeat,
		Runtime:   NewRuntime(ctx, p.uplink),
		Disk:      &agent.Memory{},
		Info:      events.NodeInfo{Architecture: runtime.GOARCH, AgentVersion: Name, Capacity: size.Capacity()},
	})
}

// List implements provider.Provider.
func (p *Provider) List(context.Context) ([]events.Machine, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	machines := make([]events.Machine, 0, len(p.cells))
	for _, id := range slices.Sorted(maps.Keys(p.cells)) {
		machines = append(machines, p.cells[id].machine)
	}
	return machines, nil
}

// Probe implements provider.Provider. A fake cell that is not here has gone with
// an earlier process.
func (p *Provider) Probe(_ context.Context, id string) (provider.Fate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c, exists := p.cells[id]; exists {
		return provider.Fate{Gone: c.life.Err() != nil}, nil
	}
	return provider.Fate{Gone: strings.HasPrefix(id, Name+"-")}, nil
}

// Terminate implements provider.Provider.
func (p *Provider) Terminate(_ context.Context, id string) error {
	p.Crash(id)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.cells, id)
	return nil
}

// Crash stops a cell, which stays listed until it is terminated.
func (p *Provider) Crash(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c, exists := p.cells[id]; exists {
		p.uplink.Remove(id)
		c.stop()
	}
}

// InstanceTypes implements provider.Provider.
func (*Provider) InstanceTypes(context.Context) ([]provider.InstanceType, error) { return types, nil }

// Traits implements provider.Provider.
func (*Provider) Traits() provider.Traits {
	return provider.Traits{Name: Name, ChoosesType: true, NoGPUs: "fake cells have no GPU"}
}

// Close ends every cell.
func (p *Provider) Close() {
	p.uplink.Stop()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.cells {
		c.stop()
	}
}
