package registry

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/dispenser"
	"github.com/cellactor/cellactor/actors/healthcheck"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
	"github.com/cellactor/cellactor/internal/kube/placement"
	"github.com/cellactor/cellactor/internal/provider"
)

const (
	sets = 10
	// monitored is the label that every set selects.
	monitored = "monitored"
)

// A rig runs all the actors that hear summaries, wired as the registry wires them,
// and the sets' own rules. It plays the nodes and the pods, which know of nobody else.
type rig struct {
	tb       testing.TB
	env      reactortest.Env
	watchers map[events.Kind][]reactor.Reactor

	sets  map[events.Key]daemonset.State
	nodes map[string]protocol.NodeSummary
	pods  map[events.Key]protocol.PodSummary
	// commands counts what the actors have sent, by type.
	commands map[string]int
}

// newRig gives so many nodes, each with its daemon pods. Every other one is a cell at work.
func newRig(tb testing.TB, nodes int) *rig {
	// Heartbeats cost what they cost whether or not anything changes.
	const never = 10_000 * time.Hour
	r := &rig{
		tb: tb, watchers: map[events.Kind][]reactor.Reactor{}, commands: map[string]int{},
		sets: map[events.Key]daemonset.State{}, nodes: map[string]protocol.NodeSummary{}, pods: map[events.Key]protocol.PodSummary{},
	}
	f := New(Config{
		Dispenser: dispenser.Config{Catalog: func() provider.Catalog { return provider.Catalog{Provider: provider.None} }},
		Health:    healthcheck.Config{Heartbeat: never, UnknownAfter: 2 * never, LostAfter: 3 * never},
	}, readmodel.NewStore(), r.env.Log())
	for _, address := range f.Resume() {
		watcher := f.New(address, &r.env)
		for kind, table := range f.store.Tables {
			if slices.Contains(table.About().Watchers, address) {
				r.watchers[kind] = append(r.watchers[kind], watcher)
			}
		}
		watcher.Start()
	}
	r.env.Take() // The inventory's first listing stays unanswered.
	for i := range sets {
		r.commandSet(protocol.ApplyDaemonSet{UID: r.env.NewID(), DaemonSet: &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("set-", i)},
			Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: specSelecting(monitored)}},
		}})
	}
	for i := range nodes {
		r.join(nodeName(i), i%2 == 0)
	}
	r.settle()
	if len(r.pods) != nodes*sets {
		tb.Fatalf("%d nodes have %d daemon pods", nodes, len(r.pods))
	}
	return r
}

func nodeName(i int) string { return fmt.Sprintf("node-%05d", i) }

func specSelecting(label string) corev1.PodSpec {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}
	return corev1.PodSpec{
		NodeSelector: map[string]string{label: "yes"},
		Containers:   []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: requests}}},
	}
}

func (r *rig) publish(summary protocol.Summary) {
	switch s := summary.(type) {
	case protocol.NodeSummary:
		r.nodes[s.Machine.ID] = s
	case protocol.PodSummary:
		r.pods[s.Key] = s
		if !s.Live() {
			delete(r.pods, s.Key)
		}
	}
	for _, watcher := range r.watchers[summary.To().Kind] {
		reactortest.Tell(watcher, summary)
	}
	r.env.Advance(0) // No summary shares its work with the next, which is the dearest case.
}

func (r *rig) join(name string, isHost bool) {
	n := protocol.NodeSummary{
		Machine: protocol.Host(name), Ready: corev1.ConditionTrue,
		Info: events.NodeInfo{Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}},
	}
	if !isHost {
		n.Machine.Provider = "fake"
		n.Slots = []protocol.Slot{{Name: protocol.WorkloadSlot, Holder: &events.Claim{Pod: "on-" + name}}}
	}
	r.nodes[name] = n
	r.label(name, monitored)
}

// label leaves the node with that one label of the user's.
func (r *rig) label(name, label string) {
	n := r.nodes[name]
	n.Node = placement.Node{Name: name, Labels: placement.Labels(n.Machine, "amd64", map[string]string{label: "yes"})}
	r.publish(n)
}

func (r *rig) leave(name string) {
	n := r.nodes[name]
	n.Closing, n.Terminated, n.Ending = true, true, &events.NodeEnding{Reason: protocol.EndDeleted}
	r.publish(n)
}

// wait brings a pod that only a node with that label can run. Once that has been told
// so, it gives where the further answers go.
func (r *rig) wait(label string) *[]reactor.Result {
	var answers []reactor.Result
	pod := protocol.PodSummary{Key: events.PodKey("default", "picky"), Pod: &corev1.Pod{Spec: specSelecting(label)}, Wants: 1}
	var ask func()
	ask = func() {
		reactortest.Tell(r.watchers[events.KindPod][0], pod)
		r.watchers[events.KindPod][0].Receive(reactor.Request{
			Message: protocol.AskForSlot{Pod: pod.Key, Attempt: 1},
			Reply: func(answer reactor.Result, err error) {
				answers = append(answers, answer)
				if err != nil {
					r.tb.Error(err)
				}
				if why := answer.(protocol.SlotAnswer).Waiting; why.Reason != "" {
					pod.Waiting = why
					r.env.After(0, ask)
				}
			},
		})
	}
	r.publish(pod)
	ask()
	r.settle()
	answers = nil
	return &answers
}

// settle carries out commands until the actors send no more.
func (r *rig) settle() {
	for {
		sent := r.env.Take()
		if len(sent) == 0 {
			r.env.Advance(time.Second)
			if sent = r.env.Take(); len(sent) == 0 {
				return
			}
		}
		for _, command := range sent {
			r.commands[fmt.Sprintf("%T", command.Message)]++
			r.obey(command.Message)
			command.Reply(entity.Accepted{}, nil)
		}
	}
}

func (r *rig) obey(command reactor.Message) {
	switch c := command.(type) {
	case protocol.CreateDaemonPod:
		claim := events.Claim{Namespace: c.Pod.Namespace, Pod: c.Pod.Name, UID: string(c.Pod.UID), Node: c.Offer.Node, Slot: c.Offer.Slot}
		r.setSlot(claim, &claim)
		r.publish(protocol.PodSummary{
			Key: c.To(), Pod: c.Pod, Claim: claim, Dispatched: true,
			Daemon: &protocol.DaemonSummary{Daemon: c.Daemon, CreatedAt: r.env.Now(), ReadySince: r.env.Now()},
		})
	case protocol.DeletePod:
		p := r.pods[c.Key]
		r.publish(protocol.PodSummary{Key: p.Key, Pod: p.Pod, Claim: p.Claim, Daemon: p.Daemon})
		r.setSlot(p.Claim, nil)
		r.publish(protocol.PodSummary{Key: p.Key, Pod: p.Pod})
	default:
		r.commandSet(command)
	}
}

func (r *rig) setSlot(claim events.Claim, holder *events.Claim) {
	if n := r.nodes[claim.Node]; n.Live() {
		n.Slots = slices.DeleteFunc(slices.Clone(n.Slots), func(slot protocol.Slot) bool { return slot.Name == claim.Slot })
		n.Slots = append(n.Slots, protocol.Slot{Name: claim.Slot, Holder: holder})
		r.publish(n)
	}
}

func (r *rig) commandSet(command reactor.Message) {
	rules, state := daemonset.Rules{}, r.sets[command.To()]
	decision, err := rules.Decide(state, command, r.env.Now())
	if err != nil {
		r.tb.Fatal(err)
	}
	for _, event := range decision.Events {
		state = rules.Evolve(state, event, events.Commit{Seq: 1, Time: r.env.Now()})
	}
	r.sets[command.To()] = state
	r.publish(state.Summary())
}
