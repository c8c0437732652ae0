package sim

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/workload"
)

// The oracle holds the invariants. Only a commit or an act in the outside world
// can break one, and it is told of each in the step in which it happens.
type oracle struct {
	*world
	pods     *replay[pod.State]
	nodes    *replay[node.State]
	launches *replay[launch.State]
	values   *replay[values.State]
	sets     *replay[daemonset.State]
	length   uint64

	// The rest is kept from the events and the acts alone, so that it does not
	// rest on the rules that it checks.
	slots      map[string]*slotHistory
	authorized map[events.Claim]bool
	// fenced are the claims that an agent has said will not start.
	fenced map[events.Claim]bool
	// ran has the claim under which a machine was first given a pod.
	ran map[string]events.Claim
	// By UID.
	created, succeeded, seenRunning map[string]bool
	starts                          map[string]int
	finalPhases                     map[string]corev1.PodPhase

	requests map[string]shell.Accepted
	uids     map[string]int
}

type slotHistory struct {
	holder                         events.Claim
	epoch                          uint64
	ready, used, ending, confirmed bool
}

// A replay is the fold of the log as it really is, at every sequence.
type replay[S any] struct {
	rules  shell.Rules[S]
	keys   []events.Key
	latest map[events.Key]shell.Fold[S]
	bySeq  map[uint64]shell.Fold[S]
}

func newReplay[S any](rules shell.Rules[S]) *replay[S] {
	return &replay[S]{rules: rules, latest: map[events.Key]shell.Fold[S]{}, bySeq: map[uint64]shell.Fold[S]{}}
}

func (r *replay[S]) apply(record eventlog.Record) {
	fold, known := r.latest[record.Key]
	if !known {
		fold.Key, r.keys = record.Key, append(r.keys, record.Key)
	}
	fold = fold.Apply(r.rules, record)
	if fold.Quarantine != "" {
		panic(violation(record.Key.String() + " cannot be replayed: " + fold.Quarantine))
	}
	r.latest[record.Key], r.bySeq[record.Seq] = fold, fold
}

func newOracle(w *world) oracle {
	return oracle{
		world: w,
		pods:  newReplay(w.config.Pod), nodes: newReplay(w.config.Node), launches: newReplay(w.config.Launch), values: newReplay(values.Rules{}),
		sets:        newReplay(daemonset.Rules{}),
		seenRunning: map[string]bool{},
		slots:       map[string]*slotHistory{}, authorized: map[events.Claim]bool{}, fenced: map[events.Claim]bool{},
		ran: map[string]events.Claim{}, created: map[string]bool{}, succeeded: map[string]bool{}, starts: map[string]int{},
		finalPhases: map[string]corev1.PodPhase{}, requests: map[string]shell.Accepted{}, uids: map[string]int{},
	}
}

func (o *oracle) nextUID(name string) int {
	o.uids[name]++
	return o.uids[name]
}

func (o *oracle) stored(record eventlog.Record) {
	commit, err := events.Decode(record.Seq, record.Data)
	o.require(err == nil, "a commit cannot be read: %v", err)
	o.length = record.Seq
	o.noteCommit(commit)
	o.sawCommit(commit)
	if commit.Request != "" {
		_, repeated := o.requests[commit.Request]
		o.require(!repeated, "%s has had an effect twice", commit.Request)
		o.requests[commit.Request] = shell.Accepted{UID: commit.UID, Seq: commit.Seq}
	}
	switch commit.Kind {
	case events.KindPod:
		before := o.pods.latest[record.Key].State
		o.pods.apply(record)
		o.podCommitted(commit, before)
	case events.KindNode:
		o.nodes.apply(record)
		o.nodeCommitted(commit)
	case events.KindLaunch:
		o.launches.apply(record)
	case events.KindSecret:
		o.values.apply(record)
		o.requireCurrentValues()
	}
}

func (o *oracle) podCommitted(commit events.Commit, before pod.State) {
	s, uid := o.pods.latest[commit.Key()].State, commit.UID
	claim := s.Attempt.Claim
	for _, event := range commit.Events {
		switch e := event.(type) {
		case events.PodCreated:
			o.require(!o.created[uid], "the UID %s is created twice", uid)
			o.require(!before.Attempt.Holds(), "%s is created while the last pod of that name holds a claim", uid)
			o.created[uid] = true
		case events.Bound:
			o.require(o.slots[claim.Node].holder == claim, "%s is bound to %s without its grant", uid, claim.Node)
		case events.StartAuthorized:
			o.authorized[claim] = true
		case events.StatusReported:
			o.require(o.ran[claim.Node] == claim, "%s takes a report that is not from its own attempt", uid)
			o.seenRunning[uid] = o.seenRunning[uid] || e.Status.Phase == corev1.PodRunning
		case events.PodFinished:
			o.require(o.finalPhases[uid] == "", "%s finishes twice", uid)
			o.require(e.Phase == corev1.PodFailed || o.succeeded[uid], "%s is Succeeded, and no container of it exited with 0 uninterrupted", uid)
			o.requireFairFailure(commit, s.Pod.Spec.RestartPolicy, e)
			o.finalPhases[uid] = e.Phase
		case events.Unbound:
			m := o.cloud.byID[claim.Node]
			o.require(!m.Has(claim), "%s is unbound while %s still has it", uid, claim.Node)
		}
	}
	if final := o.finalPhases[uid]; final != "" {
		o.require(s.Phase() == final, "%s was %s for good, and is now %s", uid, final, s.Phase())
	}
	o.requireHolderNamesSlot(before.Attempt.Claim.Node)
}

func (o *oracle) nodeCommitted(commit events.Commit) {
	name := commit.Name
	for _, event := range commit.Events {
		slot := o.slots[name]
		switch e := event.(type) {
		case events.NodeRegistered:
			o.require(slot == nil, "%s is registered twice", name)
			o.slots[name] = &slotHistory{}
		case events.ReadinessChanged:
			slot.ready = e.Ready == corev1.ConditionTrue
		case events.SlotClaimed:
			o.require(slot.holder == events.Claim{}, "%s has two holders: %s and %s", name, slot.holder.UID, e.Claim.UID)
			o.require(slot.ready && !slot.ending, "%s grants its slot while it is not ready", name)
			o.require(!slot.used, "%s takes a second workload", name)
			slot.holder, slot.used = e.Claim, true
		case events.SlotCleared:
			o.require(e.Epoch >= slot.epoch, "the epoch of %s falls", name)
			o.require(slot.holder == events.Claim{} || slot.confirmed, "%s is cleared while its machine may run", name)
			o.require(slot.holder == events.Claim{} || o.pods.latest[protocol.PodOf(slot.holder)].State.Attempt.Ended != nil,
				"%s is cleared, and its holder has not released it", name)
			slot.holder, slot.epoch = events.Claim{}, e.Epoch+1
		case events.NodeEnding:
			launch := o.launches.latest[events.LaunchKey(o.cloud.byID[name].Launch)].State.Summary()
			o.require(e.Reason != protocol.EndOrphaned || slot.confirmed || (!launch.Open && commit.Version == 1),
				"%s is called an orphan, though its launch or its node accounts for it", name)
			slot.ending = true
		case events.NodeTerminated:
			o.require(o.cloud.byID[name].terminated, "%s is recorded as terminated, and is not", name)
			o.require(!slices.Contains(slices.Collect(maps.Values(o.cloud.routes)), name), "%s is recorded as terminated, and a route points at it", name)
			slot.confirmed = true
		}
	}
	o.requireHolderNamesSlot(name)
}

func (o *oracle) requireHolderNamesSlot(node string) {
	if slot := o.slots[node]; slot != nil && slot.holder != (events.Claim{}) {
		s := o.pods.latest[protocol.PodOf(slot.holder)].State
		o.require(s.Exists() && s.Attempt.Holds() && s.Attempt.Claim == slot.holder, "%s is held by %s, which does not name it", node, slot.holder.UID)
	}
}

func (o *oracle) acknowledged(request string, answer shell.Accepted, repeat bool) {
	committed := o.requests[request]
	o.require(committed.Seq == answer.Seq && committed.UID == answer.UID, "%s is answered with %+v, and the log has %+v", request, answer, committed)
	if repeat {
		o.reach(repeatAnswered)
	}
}

func (o *oracle) launching(id string) {
	o.require(o.launches.latest[events.LaunchKey(id)].Seq > 0, "the launch %s is sent before it is recorded", id)
}

func (o *oracle) terminating(id string) {
	o.require(o.slots[id] != nil && o.slots[id].ending, "%s is terminated without a recorded decision", id)
}

// overhear notes the answers by which an agent promises that a claim will not start.
func (o *oracle) overhear(request reactor.Request) reactor.Request {
	var claim events.Claim
	switch m := request.Message.(type) {
	case protocol.Stop:
		claim = m.Claim
	case protocol.Scrub:
		claim = m.Claim
	default:
		return request
	}
	reply := request.Reply
	request.Reply = func(result reactor.Result, err error) {
		o.fenced[claim] = o.fenced[claim] || err == nil
		reply(result, err)
	}
	return request
}

// taking is told when a runtime takes charge of a pod.
func (o *oracle) taking(m *machine, w workload.Workload) {
	first, used := o.ran[m.ID]
	o.require(o.authorized[w.Claim], "%s is started, and has not committed that it may be", w.Claim.UID)
	o.require(!o.fenced[w.Claim], "%s is started after its stop or its scrub", w.Claim.UID)
	o.require(!used || first == w.Claim, "%s runs a second pod", m.ID)
	o.requireFitted(m, w.Pod)
	if o.starts[w.Claim.UID] > 0 && w.Pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		o.requireMayRunAgain(w.Pod)
	}
	o.ran[m.ID] = w.Claim
	o.starts[w.Claim.UID]++
}

// starting is told when a container is about to run.
func (o *oracle) starting(c *container) {
	uid := c.Claim.UID
	for _, m := range o.cloud.machines {
		o.require(m.container == nil || m.container.Claim.UID != uid || !m.container.running(), "%s runs on two cells at once", uid)
	}
}
