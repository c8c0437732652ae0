package dispenser

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
	"github.com/cellactor/cellactor/internal/kube/usage"
	"github.com/cellactor/cellactor/internal/provider"
)

// cloud sells a CPU for $1 an hour, and for 30 cents as spot.
func cloud() provider.Catalog {
	catalog := provider.Catalog{Provider: "test", Cloud: true, ChoosesType: true}
	for i, name := range []string{"one", "two", "four", "eight"} {
		cpus := int64(1) << i
		catalog.Types = append(catalog.Types, provider.InstanceType{
			Name: name, Architecture: "amd64", MilliCPU: 1000 * cpus, MemoryBytes: cpus << 30,
			Offers: []provider.Offer{
				{Market: events.OnDemand, Zone: "z", HourlyPrice: float64(cpus)}, {Market: events.Spot, Zone: "z", HourlyPrice: 0.3 * float64(cpus)},
			},
		})
	}
	return catalog
}

func annotated(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Annotations = map[string]string{"cellactor/" + key: value} }
}

func asService(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyAlways }

func (m *market) submitWith(edit func(*corev1.Pod), group string, count int, cpu string) {
	m.edit = edit
	m.submit(group, count, "", cpu)
	m.edit = nil
}

func (m *market) wait(length time.Duration) {
	m.Advance(length)
	m.settle()
}

func (m *market) failOrders(class fault.Class) {
	m.onOrder = func(order protocol.OrderCells) {
		reactortest.Tell(m.dispenser, protocol.LaunchSummary{ID: order.Launch, Shape: order.Shape, Class: class, Trouble: "no"})
	}
}

func TestPodsBeyondAQuotaLeaveTheWarmPoolAlone(t *testing.T) {
	m := newMarketOf(cloud(), Config{MaxCells: 10, Pools: []Pool{{InstanceType: "one", Count: 10}}})
	m.limit("a", corev1.ResourcePods, "1")
	m.submit("a", 100, "", "2")
	expect(t, "ended for the first pod", m.ended, 1)
	share := events.ShareTaken{Claim: m.pods["a-0"].Claim, Usage: events.Usage{Pods: 1}}
	quota := m.dispenser.(*dispenser).quotas["a"][0].QuotaSummary
	quota.Shares = []events.ShareTaken{share}
	reactortest.Tell(m.dispenser, quota)
	expect(t, "starts before the share is back", m.next(1), "")
	m.limit("a", corev1.ResourcePods, "1")
	expect(t, "running", strings.Join(m.running, " "), "a-1")
	expect(t, "ended in all", m.ended, 1)
}

func TestALargePodIsNotStarvedByANamespaceThatHoldsLess(t *testing.T) {
	shared := provider.Catalog{Provider: "test", SharesMachine: true, Types: []provider.InstanceType{{Name: "part", MilliCPU: 11000}}}
	onHost, host := newMarketOf(provider.Catalog{}, Config{}), hostWith("h", "11")
	host.Info.Slots = 20
	reactortest.Tell(onHost.dispenser, host)
	for name, m := range map[string]*market{
		"money":   newMarketOf(cloud(), Config{MaxCells: 20, MaxCostPerHour: 11}),
		"machine": newMarketOf(shared, Config{MaxCells: 20}),
		"host":    onHost,
	} {
		m.submitWith(asService, "aservice", 3, "1")
		m.running = nil
		m.submit("b", 30, "", "4")
		m.submit("alarge", 1, "", "8")
		expect(t, name+" at first", m.next(3), "b b b")
		m.wait(overtakenFor + time.Second)
		expect(t, name+" later", m.next(3), "alarge b b")
	}
}

func TestAHostIsKeptUnlessServicesFillIt(t *testing.T) {
	for want, edit := range map[string]func(*corev1.Pod){"alarge": nil, "asmall asmall": asService} {
		m, host := newMarketOf(provider.Catalog{}, Config{}), hostWith("h", "4")
		host.Info.Slots = 20
		reactortest.Tell(m.dispenser, host)
		m.submitWith(edit, "afirst", 1, "2")
		m.running = nil
		m.submit("alarge", 1, "", "3")
		m.submit("asmall", 20, "", "1")
		m.wait(overtakenFor)
		if edit == nil {
			m.running = append([]string{"afirst-0"}, m.running...)
		}
		expect(t, "starts", m.next(2), want)
	}
}

func TestAPodGetsSpotWithinACostQuotaOnceAShortageEnds(t *testing.T) {
	m := newMarketOf(cloud(), Config{MaxCells: 10})
	m.limit("a", usage.CostPerHour, "0.5")
	m.failOrders(fault.NoCapacity)
	m.submitWith(annotated("launch-type", "spot-preferred"), "a", 1, "1")
	expect(t, "reason", m.pods["a-0"].Waiting.Reason, protocol.ReasonNamespaceQuota)
	m.onOrder = nil
	m.wait(shortageLasts)
	expect(t, "running", len(m.running), 1)
}

func TestAnIdleCellThatFitsTheQuotaIsTakenThoughANewOneWouldNot(t *testing.T) {
	m := newMarketOf(cloud(), Config{MaxCells: 10})
	m.limit("a", usage.CostPerHour, "0.5")
	m.failOrders(fault.NoCapacity)
	var order protocol.OrderCells
	fail := m.onOrder
	m.onOrder = func(next protocol.OrderCells) {
		order = next
		fail(next)
	}
	m.submitWith(annotated("launch-type", "spot-preferred"), "a", 1, "1")
	m.boot(order, idleCell)
	m.settle()
	expect(t, "running", len(m.running), 1)
}

func TestNoShareIsKeptForAPodThatCouldNotRun(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Pod){
		"no node suits it":      func(pod *corev1.Pod) { pod.Spec.NodeSelector["typo"] = "x" },
		"it is over the budget": nil,
	} {
		m := newMarketOf(cloud(), Config{MaxCells: 10, MaxCostPerHour: 7})
		m.limit("a", corev1.ResourceCPU, "8")
		m.submit("asmall", 1, "", "1")
		m.submitWith(edit, "alarge", 1, "8")
		m.wait(overtakenFor)
		m.submit("asmall", 2, "", "1")
		expect(t, name, len(m.running), 3)
		expect(t, name+", unschedulable", m.pods["alarge-1"].Waiting.Reason == reasonUnschedulable, edit != nil)
	}
}

func TestAPodThatPicksItsTypeCountsAsTheWholeCell(t *testing.T) {
	for _, cpu := range []string{"0", "1"} {
		m := newMarketOf(cloud(), Config{MaxCells: 20})
		m.limit("a", corev1.ResourceCPU, "16")
		m.submitWith(annotated("instance-type", "eight"), "a", 16, cpu)
		expect(t, "cells", m.bought, 2)
		expect(t, "starts", m.next(1), "a")
	}
}

func TestACellThatSuitsAClassEndsItsBackoff(t *testing.T) {
	m := newMarket(1)
	m.onOrder = func(order protocol.OrderCells) {
		m.onOrder = nil
		m.boot(order, func(name string) protocol.NodeSummary {
			cell := idleCell(name)
			cell.Node.Taints = []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}}
			return cell
		})
	}
	m.submit("a", 3, "", "1")
	class := m.dispenser.(*dispenser).queue.classes[0]
	expect(t, "mismatches", class.mismatches.launches, 1)
	m.wait(time.Minute)
	m.onOrder = func(protocol.OrderCells) {}
	m.finish()
	expect(t, "reason", m.pods["a-1"].Waiting.Reason, protocol.ReasonWaitingForCell)
}

func TestPodsBeyondAQuotaKeepTheirReasonWhileALaunchFails(t *testing.T) {
	m := newMarketOf(cloud(), Config{MaxCells: 10})
	m.limit("a", corev1.ResourcePods, "2")
	m.submit("a", 100, "", "1")
	m.wait(time.Hour)
	m.failOrders(fault.NoCapacity)
	told := m.told
	m.finish()
	expect(t, "the next pod", m.pods["a-2"].Waiting.Reason, reasonLaunchFailing)
	expect(t, "the last pod", m.pods["a-99"].Waiting.Reason, protocol.ReasonNamespaceQuota)
	expect(t, "few new reasons", m.told-told < 10, true)
}
