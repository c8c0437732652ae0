package dispenser

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/placement"
	"github.com/cellactor/cellactor/internal/provider"
)

// A waiter is a pod that needs a slot.
type waiter struct {
	pod  protocol.PodSummary
	need provider.Need
	// footprint is what it takes of a host or a shared machine, which have no default size.
	footprint placement.Footprint
	// onCells and onHosts say why it may not run there at all, if so.
	onCells, onHosts error
	// hostless says that no host had room for the pod. leads names the only hosts that may have gained room since.
	hostless bool
	leads    []string
	// options is nil while the pod's images are being looked at.
	options *options
	// prospect is that of the last plan.
	prospect prospect
	// mismatches counts the launches whose cells turned out not to suit the pod.
	mismatches backoffState
	told       explanation
	// heldSince is when it first had to wait for money, or for room on the machine.
	heldSince time.Time
	asked     bool
	// deleting says that a deletion covers it.
	deleting bool
	// reply is set while the pod's question is being held.
	reply reactor.Reply
	// offered is the slot that is kept for this pod, if one is.
	offered interest
}

// An interest ties a pod to a slot, from the offer until the claim is released.
type interest struct {
	node, slot string
	pod        *corev1.Pod
}

func (w *waiter) answer(answer protocol.SlotAnswer) {
	if w.reply != nil {
		w.reply(answer, nil)
		w.reply = nil
	}
}

// explain tells the pod why it waits. Only a new reason is worth a commit.
func (w *waiter) explain(why events.PodWaiting) {
	if why.Reason != w.pod.Waiting.Reason {
		w.answer(protocol.SlotAnswer{Waiting: why})
	}
}

// A queue knows the pods that wait, and the nodes that pods have chosen.
type queue struct {
	waiters map[events.Key]*waiter
	// ordered has the waiters, first come first.
	ordered []*waiter
	claims  map[events.Key]interest
	// spokenFor has, by node, the offers and claims on it.
	spokenFor map[string][]interest
	// cells is the inventory's map. The queue keeps each cell's spokenFor up to date, since every plan reads it.
	cells map[string]*cell
}

func newQueue(cells map[string]*cell) queue {
	return queue{cells: cells, waiters: map[events.Key]*waiter{}, claims: map[events.Key]interest{}, spokenFor: map[string][]interest{}}
}

// update gives the pod's waiter if that has to be measured, and reports whether the change
// could matter to a plan.
func (q *queue) update(pod protocol.PodSummary) (arrived *waiter, changed bool) {
	w := q.waiters[pod.Key]
	if w != nil && w.pod.Order == pod.Order && w.pod.Wants == pod.Wants {
		// An update may bring tolerations, or change their seconds.
		tolerates := !reflect.DeepEqual(pod.Pod.Spec.Tolerations, w.pod.Pod.Spec.Tolerations)
		w.pod = pod
		if tolerates {
			return w, true
		}
		return nil, false
	}
	changed = w != nil || pod.Wants > 0 || pod.Refused || q.claims[pod.Key].node != pod.Claim.Node
	if w != nil {
		q.offer(w, "", "")
		delete(q.waiters, pod.Key)
		at := q.place(w.pod.Order)
		q.ordered = slices.Delete(q.ordered, at, at+1)
	}
	if pod.Wants > 0 {
		arrived = &waiter{pod: pod}
		q.waiters[pod.Key] = arrived
		q.ordered = slices.Insert(q.ordered, q.place(pod.Order), arrived)
	}
	claim := interest{pod.Claim.Node, pod.Claim.Slot, pod.Pod}
	q.moveInterest(q.claims[pod.Key], claim)
	q.claims[pod.Key] = claim
	if claim.node == "" {
		delete(q.claims, pod.Key)
	}
	return arrived, changed
}

// interestOf gives the slot that a pod has been offered or has claimed, if any.
func (q *queue) interestOf(pod events.Key) interest {
	if w := q.waiters[pod]; w != nil && w.offered.node != "" {
		return w.offered
	}
	return q.claims[pod]
}

func (q *queue) outlookOf(pod events.Key) (outlook commands.Outlook) {
	w := q.waiters[pod]
	if w == nil {
		return outlook
	}
	if place := w.prospect.place; place.Shape.Zone != "" {
		outlook.Cell = &commands.Quote{Shape: place.Shape, HourlyPrice: place.HourlyPrice}
	}
	if s := w.prospect.backoff; s != nil {
		outlook.Error, outlook.Tries, outlook.NextTry = s.last.Trouble, s.launches+max(s.last.Tries-1, 0), w.prospect.openAt
	}
	return outlook
}

func (q *queue) place(order uint64) int {
	at, _ := slices.BinarySearchFunc(q.ordered, order, func(w *waiter, order uint64) int { return cmp.Compare(w.pod.Order, order) })
	return at
}

// offer keeps a slot for a waiter, or none if node is empty.
func (q *queue) offer(w *waiter, node, slot string) {
	next := interest{node, slot, w.pod.Pod}
	q.moveInterest(w.offered, next)
	w.offered = next
}

func (q *queue) moveInterest(from, to interest) {
	if at := slices.Index(q.spokenFor[from.node], from); at >= 0 {
		q.spokenFor[from.node] = slices.Delete(q.spokenFor[from.node], at, at+1)
		if len(q.spokenFor[from.node]) == 0 {
			delete(q.spokenFor, from.node)
		}
	}
	if to.node != "" {
		q.spokenFor[to.node] = append(q.spokenFor[to.node], to)
	}
	q.mark(from.node)
	q.mark(to.node)
}

func (q *queue) mark(node string) {
	if c := q.cells[node]; c != nil {
		c.spokenFor = len(q.spokenFor[node]) > 0
	}
}
