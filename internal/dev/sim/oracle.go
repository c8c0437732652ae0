package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/cluster"
	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/denial"
	"github.com/cellactor/cellactor/actors/fileset"
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/quota"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/history/audit"
)

// The oracle holds the invariants. Only a commit or an act in the outside world
// can break one, and it is told of each in the step in which it happens.
type oracle struct {
	*world
	recorded
	// auditor is what audit verify runs. It must find no fault in any simulated history.
	auditor *audit.Verifier

	authorized   map[events.Claim]bool
	authorizedAt map[events.Claim]uint64
	// setsBySeq has the set of each deletion that has begun.
	setsBySeq map[uint64]events.PodSet
	// fenced are the claims that an agent has said will not start, and ran those that a runtime has taken.
	fenced, ran map[events.Claim]bool
	// By UID.
	succeeded map[string]bool
	starts    map[string]int
	lastRanOn map[string]*machine
	uids      map[string]int
	// mirrors are those that the virtual node has asked for.
	mirrors map[string]bool
	// scheduled has the UIDs of the Jobs that CronJobs have created, and completed the names of the Jobs that have been Complete.
	scheduled, completed map[string]bool
	// trees are in the file store, and generations are those of them that are caches. Both are by digest.
	trees       map[string]bool
	generations map[string]generation
}

// recorded is what the oracle has from the log, and so what a restore takes back.
type recorded struct {
	// records has those that have been purged too.
	records  []events.Record
	pods     *replay[pod.State]
	nodes    *replay[node.State]
	launches *replay[launch.State]
	values   *replay[values.State]
	sets     *replay[daemonset.State]
	cluster  *replay[cluster.State]
	roster   *replay[roster.State]
	fileSets *replay[fileset.State]
	jobs     *replay[job.State]
	cronJobs *replay[cronjob.State]
	quotas   *replay[quota.State]
	denials  *replay[denial.State]

	// The rest is kept from the events and the acts alone, so that it does not
	// rest on the rules that it checks.
	history map[string]*nodeHistory
	// abandoned are the claims on hosts that were written off or deleted, and may run on.
	// disowned are those of the deleted hosts. The claims that a restore has lost are both.
	abandoned, disowned map[events.Claim]bool
	// daemons has the UID of the pod that exists for each set and node.
	daemons map[[2]string]string
	// deletions are never changed in place.
	deletions []begunDeletion
	// quotaSince has the creation of the quota that each claim names.
	quotaSince map[events.Claim]uint64
	// spent has the key for which each token was used.
	spent map[string]string
	// pulls has the last progress that each attempt has recorded.
	pulls    map[events.Claim]pullProgress
	accounts map[events.Claim]account
	// newest has the sequence of the last CacheSaved for each key, and published the last that the cache has taken.
	newest, published map[string]uint64
	// By UID: the sequence of a Job's verdict or deletion, and the next time that a CronJob must deal with.
	stoppedAt map[string]uint64
	nextRun   map[string]time.Time
	// By UID. cutShort were deleted before they had finished.
	created, seenRunning, cutShort map[string]bool
	finalPhases                    map[string]corev1.PodPhase
	requests                       map[string]entity.Accepted
}

func (r recorded) length() uint64 { return uint64(len(r.records)) }

// A replay is the fold of the log as it really is, at every sequence.
type replay[S any] struct {
	rules  entity.Rules[S]
	keys   []events.Key
	latest map[events.Key]entity.Fold[S]
	bySeq  map[uint64]entity.Fold[S]
}

func newReplay[S any](rules entity.Rules[S]) *replay[S] {
	return &replay[S]{rules: rules, latest: map[events.Key]entity.Fold[S]{}, bySeq: map[uint64]entity.Fold[S]{}}
}

func (r *replay[S]) apply(record events.Record) {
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
		world: w, auditor: audit.NewVerifier(),
		authorizedAt: map[events.Claim]uint64{}, setsBySeq: map[uint64]events.PodSet{},
		authorized: map[events.Claim]bool{}, fenced: map[events.Claim]bool{}, ran: map[events.Claim]bool{},
		succeeded: map[string]bool{}, starts: map[string]int{},
		lastRanOn: map[string]*machine{}, uids: map[string]int{}, mirrors: map[string]bool{},
		scheduled: map[string]bool{}, completed: map[string]bool{},
		trees: map[string]bool{}, generations: map[string]generation{},
		recorded: recorded{
			pods: newReplay(w.config.Pod), nodes: newReplay(w.config.Node), launches: newReplay(w.config.Launch), values: newReplay(values.Rules{}),
			sets: newReplay(daemonset.Rules{}), cluster: newReplay(cluster.Rules{}), roster: newReplay(roster.Rules{}),
			history: map[string]*nodeHistory{}, abandoned: map[events.Claim]bool{}, disowned: map[events.Claim]bool{},
			daemons: map[[2]string]string{}, spent: map[string]string{}, created: map[string]bool{}, seenRunning: map[string]bool{},
			pulls: map[events.Claim]pullProgress{}, fileSets: newReplay(fileset.Rules{}),
			quotas: newReplay(quota.Rules{}), quotaSince: map[events.Claim]uint64{}, denials: newReplay(denial.Rules{}),
			accounts: map[events.Claim]account{}, newest: map[string]uint64{}, published: map[string]uint64{},
			jobs: newReplay(job.Rules{}), cronJobs: newReplay(cronjob.Rules{}), stoppedAt: map[string]uint64{}, nextRun: map[string]time.Time{},
			cutShort: map[string]bool{}, finalPhases: map[string]corev1.PodPhase{}, requests: map[string]entity.Accepted{},
		},
	}
}

func (o *oracle) nextUID(name string) int {
	o.uids[name]++
	return o.uids[name]
}

func (o *oracle) decode(record events.Record) events.Commit {
	commit, err := events.Decode(record.Seq, record.Data)
	o.require(err == nil, "a commit cannot be read: %v", err)
	return commit
}

func (o *oracle) audit(record events.Record, commit events.Commit) {
	err := o.auditor.Add(&audit.Commit{Commit: commit, Record: record})
	o.require(err == nil, "audit verify says: %v", err)
}

func (o *oracle) stored(record events.Record) {
	commit := o.decode(record)
	o.noteCommit(commit)
	o.audit(record, commit)
	o.records = append(o.records, record)
	o.sawCommit(commit)
	o.teamsCommitted(record, commit)
	o.isolationCommitted(commit)
	if commit.Request != "" {
		_, repeated := o.requests[commit.Request]
		o.require(!repeated, "%s has had an effect twice", commit.Request)
		o.requests[commit.Request] = entity.Accepted{UID: commit.UID, Seq: commit.Seq}
	}
	switch commit.Kind {
	case events.KindPod:
		before := o.pods.latest[record.Key].State
		o.pods.apply(record)
		o.podCommitted(commit, before)
		if o.kube != nil {
			o.kube.node.hear(commit)
		}
	case events.KindNode:
		o.nodes.apply(record)
		o.nodeCommitted(commit)
	case events.KindLaunch:
		o.launches.apply(record)
	case events.KindDaemonSet:
		o.sets.apply(record)
	case events.KindJob:
		o.jobs.apply(record)
		o.jobCreated(commit)
		o.jobCommitted(commit)
	case events.KindCronJob:
		o.cronJobs.apply(record)
		o.cronJobCommitted(commit)
	case events.KindCluster:
		o.cluster.apply(record)
		o.deletionCommitted(commit)
	case events.KindDeletion:
		o.deletionCommitted(commit)
	case events.KindDenial:
		o.requireBoundedDenials(record)
	case events.KindRoster:
		o.roster.apply(record)
	case events.KindUpload, events.KindCache:
		o.fileSets.apply(record)
		o.cacheCommitted(commit)
	case events.KindToken:
		o.tokenCommitted(commit)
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
			o.daemonCreated(e.Pod)
		case events.DeletionRequested:
			o.cutShort[uid] = o.cutShort[uid] || o.finalPhases[uid] == ""
		case events.PodExpired:
			o.require(o.finalPhases[uid] != "" && !s.Attempt.Holds(), "%s expires before it has finished and given its node back", uid)
		case events.PodDeleted:
			delete(o.daemons, spotOf(s.Pod))
		case events.Bound:
			o.require(o.history[claim.Node].slot(claim.Slot).holder == claim, "%s is bound to %s without its grant", uid, claim.Node)
			o.requireSelected(s.Pod, claim.Node)
		case events.StartAuthorized:
			o.authorized[claim], o.authorizedAt[claim] = true, commit.Seq
		case events.CheckFailed:
			o.require(len(before.Attempt.Notes.Failures) == 0, "%s records one failure of a probe twice", uid)
		case events.TrafficBlocked:
			o.require(before.Attempt.Notes.Blocked.Total() == 0, "%s records one blocked lookup twice", uid)
		case events.StatusReported:
			unready := len(s.Pod.Spec.InitContainers) > 0 && e.Status.Phase == corev1.PodRunning && s.Attempt.Ended == nil
			o.require(!unready || len(s.Attempt.Notes.Failures) == 1, "%s runs, and has lost the failure of its probe", uid)
			o.require(!unready || s.Attempt.Notes.Blocked.Total() == 1, "%s runs, and has lost its blocked lookup", uid)
			o.notePull(claim, e.Status, commit.Time)
			o.require(o.ran[claim], "%s takes a report that is not from its own attempt", uid)
			o.seenRunning[uid] = o.seenRunning[uid] || e.Status.Phase == corev1.PodRunning
		case events.PodFinished:
			o.require(o.finalPhases[uid] == "", "%s finishes twice", uid)
			o.require(e.Phase == corev1.PodFailed || o.succeeded[uid], "%s is Succeeded, and no container of it exited with 0 uninterrupted", uid)
			o.requireFairFailure(commit, s.Pod, e)
			o.finalPhases[uid] = e.Phase
		case events.SessionClosed:
			o.requireTrueEnd(e)
		case events.AttemptEnded:
			o.requireFairDeadline(before.Attempt, e, commit.Time)
		case events.Unbound:
			m := o.cloud.byID[claim.Node]
			o.require(!m.Has(claim) || o.abandoned[claim], "%s is unbound while %s still has it", uid, claim.Node)
		}
	}
	if s.Pod != nil {
		o.filesCommitted(commit, before, s)
	}
	if final := o.finalPhases[uid]; final != "" {
		o.require(s.Phase() == final, "%s was %s for good, and is now %s", uid, final, s.Phase())
	}
	o.requireHolderNamesSlot(before.Attempt.Claim.Node)
}

func (o *oracle) tokenCommitted(commit events.Commit) {
	for _, event := range commit.Events {
		if use, isUse := event.(events.TokenUsed); isUse {
			o.require(commit.Prev > o.cluster.latest[events.ClusterKey].State.RestoredSeq,
				"the token %s is used, though it was made before the restore", commit.Name)
			o.require(o.spent[commit.Name] == "", "the token %s is used twice", commit.Name)
			o.spent[commit.Name] = use.Key
		}
	}
}

func (o *oracle) acknowledged(request string, answer entity.Accepted, repeat bool) {
	committed := o.requests[request]
	o.require(committed.Seq == answer.Seq && committed.UID == answer.UID,
		"%s is answered with %+v, and the log has %+v", request, answer, committed)
	if repeat {
		o.reach(repeatAnswered)
	}
}

func (o *oracle) launching(id string) {
	o.require(o.launches.latest[events.LaunchKey(id)].Seq > 0, "the launch %s is sent before it is recorded", id)
}

func (o *oracle) terminating(id string) {
	o.require(!o.cloud.byID[id].IsHost(), "the host %s is terminated", id)
	o.require(o.history[id] != nil && o.history[id].ending, "%s is terminated without a recorded decision", id)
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
	o.require(o.authorized[w.Claim], "%s is started, and has not committed that it may be", w.Claim.UID)
	o.require(!o.fenced[w.Claim], "%s is started after its stop or its scrub", w.Claim.UID)
	for _, c := range m.containers {
		o.require(setOf(w.Pod) == "" || setOf(c.Pod) != setOf(w.Pod), "%s runs two pods of the set %s", m.ID, setOf(w.Pod))
		o.require(c.Claim.Slot != w.Claim.Slot, "%s runs two pods in the slot %s", m.ID, w.Claim.Slot)
	}
	o.require(canIsolate(m.info, w.Pod), "%s is started on %s, which cannot isolate it", w.Claim.UID, m.ID)
	o.requireSetUp(m, w.Pod)
	o.requireInputs(w.Pod, w.Inputs, true)
	if o.starts[w.Claim.UID] > 0 && w.Pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		o.requireMayRunAgain(w.Pod)
	}
	o.ran[w.Claim], o.lastRanOn[w.Claim.UID] = true, m
	o.starts[w.Claim.UID]++
}

// starting is told when a container is about to run.
func (o *oracle) starting(c *container) {
	o.requireRoomInJob(c)
	for _, m := range slices.Concat(o.cloud.machines, o.hosts) {
		for _, other := range m.containers {
			if other.Claim.UID == c.Claim.UID && other.running() {
				o.require(o.abandoned[other.Claim] || o.abandoned[c.Claim], "%s runs on two nodes at once", c.Claim.UID)
				o.require(c.Pod.Annotations["cellactor/healthcheck-healthy-timeout"] != "0" || o.disowned[other.Claim] || o.disowned[c.Claim],
					"%s waits for its host for ever, and runs on two nodes at once", c.Claim.UID)
				o.reach(overlap)
			}
		}
	}
}
