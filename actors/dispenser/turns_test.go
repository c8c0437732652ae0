package dispenser

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
	"github.com/cellactor/cellactor/internal/kube/placement"
	"github.com/cellactor/cellactor/internal/provider"
)

// A market plays the pods and the fake cells around a dispenser: each order boots, and each offer is taken.
type market struct {
	reactortest.Env
	dispenser reactor.Reactor
	pods      map[string]protocol.PodSummary
	// running and started have pods' names, in order.
	running, started []string
	bought, told     int
	adopted          []string
	// cells has each cell's machine, and ended counts those that the dispenser has retired.
	cells map[string]events.Machine
	ended int
	// onOrder, if set, answers orders in place of the fake provider. edit, if set, changes each new pod.
	onOrder func(protocol.OrderCells)
	edit    func(*corev1.Pod)
}

func newMarket(maxCells int) *market {
	catalog := provider.Catalog{Provider: "test", Types: []provider.InstanceType{{Name: "part", MilliCPU: 8000}}}
	return newMarketOf(catalog, Config{MaxCells: maxCells})
}

func newMarketOf(catalog provider.Catalog, config Config) *market {
	m := &market{pods: map[string]protocol.PodSummary{}, cells: map[string]events.Machine{}}
	config.Catalog, config.Admit = func() provider.Catalog { return catalog }, placement.Anywhere
	m.dispenser = New(&m.Env, config)
	reactortest.Tell(m.dispenser, protocol.PriorityClassSummary{Name: "high", Value: 1})
	return m
}

// submit adds pods named GROUP-N. A group's first letter is its namespace.
func (m *market) submit(group string, count int, priorityClass, cpu string) {
	for range count {
		name := fmt.Sprint(group, "-", len(m.pods))
		pod := protocol.PodSummary{Key: events.PodKey(group[:1], name), Pod: &corev1.Pod{Spec: needing(cpu)}, Wants: 1}
		pod.Order, pod.Pod.Spec.PriorityClassName, pod.Pod.Labels = uint64(len(m.pods)+1), priorityClass, map[string]string{"name": name}
		if m.dispenser.(*dispenser).catalog.Cloud { // Its image then need not be looked at.
			pod.Pod.Spec.NodeSelector = map[string]string{corev1.LabelArchStable: "amd64"}
		}
		if m.edit != nil {
			m.edit(pod.Pod)
		}
		m.pods[name] = pod
		m.ask(pod)
	}
	m.settle()
}

func (m *market) ask(pod protocol.PodSummary) {
	reactortest.Tell(m.dispenser, pod)
	m.dispenser.Receive(reactor.Request{Message: protocol.AskForSlot{Pod: pod.Key, Attempt: 1}, Reply: func(result reactor.Result, _ error) {
		answer, name := result.(protocol.SlotAnswer), pod.Key.Name
		m.After(0, func() {
			pod.Waiting = answer.Waiting
			if offer := answer.Offer; offer.Node != "" {
				pod.Wants, pod.Ungranted = 0, offer.Quotas
				pod.Claim = events.Claim{Namespace: pod.Key.Namespace, Pod: name, Node: offer.Node, Slot: offer.Slot}
				m.running, m.started = append(m.running, name), append(m.started, name)
				reactortest.Tell(m.dispenser, pod)
				m.tellOfCell(busyCell(offer.Node))
			} else {
				m.told++
				m.ask(pod)
			}
			m.pods[name] = pod
		})
	}})
}

func (m *market) settle() {
	for busy := true; busy; {
		m.Advance(0)
		sent := m.Take()
		busy = len(sent) > 0
		for _, call := range sent {
			switch message := call.Message.(type) {
			case protocol.TakeShare:
				m.adopted = append(m.adopted, message.Claim.Pod)
			case protocol.EndNode:
				m.ended++
				m.tellOfCell(terminated(message.Node))
			case protocol.OrderCells:
				if m.onOrder != nil {
					m.onOrder(message)
				} else {
					m.boot(message, idleCell)
				}
			}
		}
	}
}

func (m *market) boot(order protocol.OrderCells, booted func(name string) protocol.NodeSummary) {
	for range order.Count {
		m.bought++
		name := fmt.Sprint("cell-", m.bought)
		m.cells[name] = events.Machine{ID: name, Provider: "test", Shape: order.Shape, Launch: order.Launch}
		m.tellOfCell(protocol.NodeSummary{Machine: m.cells[name]})
		m.tellOfCell(booted(name))
	}
	reactortest.Tell(m.dispenser, protocol.LaunchSummary{ID: order.Launch})
}

// tellOfCell does nothing for a host, whose room the claims alone decide here.
func (m *market) tellOfCell(node protocol.NodeSummary) {
	if machine, isCell := m.cells[node.Machine.ID]; isCell {
		node.Machine = machine
		reactortest.Tell(m.dispenser, node)
	}
}

// finish ends the pod that has run longest, and its cell with it.
func (m *market) finish() {
	pod := m.pods[m.running[0]]
	m.running = m.running[1:]
	m.tellOfCell(terminated(pod.Claim.Node))
	m.settle()
	pod.Claim = events.Claim{}
	reactortest.Tell(m.dispenser, pod)
	m.settle()
}

// next gives the groups of the pods that start as so many finish.
func (m *market) next(count int) string {
	m.started = nil
	for range count {
		m.finish()
	}
	var groups []string
	for _, name := range m.started {
		group, _, _ := strings.Cut(name, "-")
		groups = append(groups, group)
	}
	return strings.Join(groups, " ")
}

func (m *market) limit(namespace string, name corev1.ResourceName, amount string) {
	hard := corev1.ResourceList{name: resource.MustParse(amount)}
	reactortest.Tell(m.dispenser, protocol.QuotaSummary{Key: events.QuotaKey(namespace, "q"), Since: 1, Hard: hard})
	m.settle()
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestAnotherNamespaceGetsTheNextCellPastTenThousandPods(t *testing.T) {
	m := newMarket(3)
	m.submit("a", 10_000, "high", "1")
	m.submit("b", 1, "", "1")
	expect(t, "the last pod's reason", m.pods["a-9999"].Waiting.Reason, reasonMaxCells)
	expect(t, "classes", len(m.dispenser.(*dispenser).queue.classes), 2)
	told := m.told
	expect(t, "starts", m.next(3), "b a a")
	if m.told-told > 10 {
		t.Errorf("three free cells led to %d new reasons", m.told-told)
	}
}

func TestNamespacesComeToHoldEqualShares(t *testing.T) {
	m := newMarket(6)
	for _, group := range []string{"a", "b", "c"} {
		m.submit(group, 40, "", "1")
	}
	m.next(12)
	holds := map[byte]int{}
	for _, name := range m.running {
		holds[name[0]]++
	}
	expect(t, "cells", fmt.Sprint(holds['a'], holds['b'], holds['c']), "2 2 2")
}

func TestNamespacesThatHoldEquallyMuchTakeTurns(t *testing.T) {
	m := newMarket(1)
	for _, group := range []string{"a", "b", "c"} {
		m.submit(group, 5, "", "1")
	}
	expect(t, "starts", m.next(6), "b c a b c a")
}

func TestPriorityGoesFirstAndNothingStarves(t *testing.T) {
	m := newMarket(1)
	m.submit("alow", 50, "", "1")
	m.submit("ahigh", 50, "high", "1")
	highs := func(count int) string { return strings.Repeat("ahigh ", count) }
	expect(t, "at first", m.next(15)+" ", highs(15))
	m.Advance(seniorAfter)
	expect(t, "after a long wait", m.next(21), "alow "+highs(9)+"alow "+highs(9)+"alow")
}

func TestAPodWithoutAClassHasTheDefaultPriority(t *testing.T) {
	m := newMarket(1)
	reactortest.Tell(m.dispenser, protocol.PriorityClassSummary{Name: "usual", Value: 5, GlobalDefault: true})
	m.submit("ahigh", 2, "high", "1")
	m.submit("aplain", 1, "", "1")
	expect(t, "starts", m.next(2), "aplain ahigh")
}

func TestPodsBeyondAQuotaWaitAndBuyNothing(t *testing.T) {
	m := newMarket(10)
	m.submit("a", 1, "", "1")
	m.limit("a", corev1.ResourceRequestsCPU, "2")
	expect(t, "adopted", fmt.Sprint(m.adopted), "[a-0]")
	m.submit("a", 3, "", "0")
	m.submit("ahuge", 1, "", "3")
	m.submit("b", 1, "", "3")
	expect(t, "cells", m.bought, 3)
	expect(t, "reason", m.pods["a-3"].Waiting, events.PodWaiting{
		Reason:  protocol.ReasonNamespaceQuota,
		Message: `the quota "q" caps requests.cpu at 2, and other pods leave less than the 1 that this one needs`,
	})
	expect(t, "message", m.pods["ahuge-4"].Waiting.Message,
		`the pod can never fit the quota "q": it counts as 3 of requests.cpu, and the limit is 2`)
	expect(t, "starts", m.next(1), "a")
}

func TestSmallPodsPassALargeOneWithinAQuotaOnlyForAWhile(t *testing.T) {
	m := newMarket(10)
	m.limit("a", corev1.ResourceCPU, "2")
	m.submit("asmall", 1, "", "1")
	m.submit("alarge", 1, "", "2")
	m.submit("asmall", 20, "", "1")
	expect(t, "at first", m.next(3), "asmall asmall asmall")
	m.Advance(overtakenFor + time.Second)
	expect(t, "later", m.next(2), "alarge")
	expect(t, "running", slices.Equal(m.running, []string{"alarge-1"}), true)
}

func BenchmarkPlan(b *testing.B) {
	for _, pods := range []int{100, 10_000} {
		b.Run(fmt.Sprint(pods, " waiting"), func(b *testing.B) {
			m := newMarket(10)
			for _, group := range []string{"a", "b"} {
				m.submit(group, pods/4, "", "1")
				m.submit(group, pods/4, "high", "2")
			}
			for b.Loop() {
				m.dispenser.(*dispenser).plan()
			}
		})
	}
}
