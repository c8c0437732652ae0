package sim

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/annotation"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
)

// What only a provider does that sells its machines.

const (
	noticePeriod = 2 * time.Minute
	noticePoll   = 5 * time.Second
)

var _ provider.Fitter = (*cloud)(nil)

// sellMachines makes the run's provider a cloud.
func (w *world) sellMachines() {
	w.config.Dispenser.Catalog = func() provider.Catalog { return provider.Catalog{Types: cloudTypes, ChoosesType: true, Cloud: true} }
	w.config.Dispenser.Admit = manifest.Sites{Cells: provider.Traits{ChoosesType: true, Cloud: true}}.Where
	w.config.Pod.Cloud, w.config.Launch.Settle = true, time.Minute
}

func (c *cloud) Fit(_ context.Context, id string, fitting provider.Fitting, wishes annotation.Settings) error {
	m := c.byID[id]
	switch {
	case c.strikes(throttled):
		return fault.New(fault.Unreachable, "too many requests")
	case m.terminated || c.strikes(fittingFails):
		return errCloud
	}
	if fitting == provider.Routes {
		for _, route := range wishes.CloudRoutes {
			if holder := c.routes[route]; holder != id && c.disaster.routed[holder] {
				return fault.New(fault.Unreachable, "%s still points at %s", route, holder)
			}
			c.require(c.routes[route] == "" || c.routes[route] == id, "%s still points at %s when %s needs it", route, c.routes[route], id)
			if c.routes[route] = id; c.strikes(halfDoneFitting) {
				return errCloud
			}
		}
	}
	m.fittings = append(m.fittings, fitting)
	return nil
}

func (c *cloud) Tag(context.Context, string, *corev1.Pod) error {
	if c.strikes(throttled) {
		return errCloud
	}
	return nil
}

func (c *cloud) RemoveRoutes(_ context.Context, machine events.Machine, routes []netip.Prefix) error {
	if c.strikes(throttled) {
		return errCloud
	}
	maps.DeleteFunc(c.routes, func(route netip.Prefix, target string) bool {
		return target == machine.ID && (len(routes) == 0 || slices.Contains(routes, route))
	})
	return nil
}

// reclaim takes a spot machine back.
func (m *machine) reclaim() {
	if m.Market == events.Spot && !m.stopped {
		m.reclaimed, m.doomed = true, true
		m.stop()
	}
}

// giveNotice tells the agent until the machine goes, as its poll of the cloud would.
func (m *machine) giveNotice() {
	if m.Market != events.Spot || m.doomed {
		return
	}
	m.doomed = true
	notice := agent.Notice{Node: m.ID, Message: "the cloud gave notice", Deadline: m.now.Add(noticePeriod)}
	for at := time.Duration(0); at < noticePeriod; at += noticePoll {
		m.after(at, func() { m.agent.tell(m.address(), notice) })
	}
	m.after(noticePeriod, m.reclaim)
}

// requireFitted holds a machine against what its pod asked for, as that starts.
func (o *oracle) requireFitted(m *machine, pod *corev1.Pod) {
	if !o.config.Pod.Cloud || setOf(pod) != "" {
		return
	}
	wishes, _ := annotation.Parse(pod.Annotations)
	if m.IsHost() {
		o.require(len(wishes.CloudRoutes) == 0 && wishes.LaunchType != annotation.Spot, "%s is on a host, which cannot grant its wishes", pod.UID)
		return
	}
	o.require(slices.Contains(m.fittings, provider.Credits), "%s starts before its machine is fitted out", pod.UID)
	for _, route := range wishes.CloudRoutes {
		o.require(o.cloud.routes[route] == m.ID, "%s starts without its route %s", pod.UID, route)
	}
	o.require(wishes.LaunchType == annotation.SpotPreferred || (wishes.LaunchType == annotation.Spot) == (m.Market == events.Spot),
		"%s asked for the launch type %q, and is on the market %q", pod.UID, wishes.LaunchType, m.Market)
}

// requireMayRunAgain is for a Never pod that is started once more.
func (o *oracle) requireMayRunAgain(pod *corev1.Pod) {
	wishes, _ := annotation.Parse(pod.Annotations)
	uid := string(pod.UID)
	o.require(o.starts[uid] <= wishes.RetryOnInterruption, "the Never pod %s is started %d times", uid, o.starts[uid]+1)
	m := o.lastRanOn[uid]
	o.require(m.doomed && m.terminated, "the Never pod %s is started again, and %s was not reclaimed and ended", uid, m.ID)
}

func (o *oracle) deleted(claim events.Claim) bool {
	return o.pods.latest[protocol.PodOf(claim)].State.Deletion != nil
}
