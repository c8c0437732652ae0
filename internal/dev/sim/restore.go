package sim

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/history/audit"
)

// A disaster is the loss of the log, and the way back from a backup.
type disaster struct {
	backup recorded
	values map[uint64]bool
	// logLost keeps controllers from starting.
	logLost    bool
	restoredAt time.Time
	// unknownMachines are the cells that the backup does not have.
	unknownMachines map[string]bool
	// routed are the cells that had a route at the restore.
	routed map[string]bool
}

// lossLasts outlasts every message of the lost controllers, and every answer to one.
const lossLasts = 4 * maxDelay

func (w *world) backUp() {
	w.note("user", "takes a backup")
	w.disaster.backup, w.disaster.values = w.oracle.clone(), maps.Clone(w.vault.sealed)
}

func (r recorded) clone() recorded {
	history := map[string]*nodeHistory{}
	for name, node := range r.history {
		history[name] = new(*node)
		history[name].pools, history[name].slots = slices.Clone(node.pools), nil
		for _, slot := range node.slots {
			history[name].slots = append(history[name].slots, new(*slot))
		}
	}
	return recorded{
		records: slices.Clone(r.records), history: history,
		pods: r.pods.clone(), nodes: r.nodes.clone(), launches: r.launches.clone(), values: r.values.clone(),
		sets: r.sets.clone(), cluster: r.cluster.clone(), roster: r.roster.clone(), fileSets: r.fileSets.clone(),
		quotas: r.quotas.clone(), quotaSince: maps.Clone(r.quotaSince),
		accounts: maps.Clone(r.accounts), newest: maps.Clone(r.newest), published: maps.Clone(r.published),
		abandoned: maps.Clone(r.abandoned), disowned: maps.Clone(r.disowned), daemons: maps.Clone(r.daemons), spent: maps.Clone(r.spent),
		created: maps.Clone(r.created), seenRunning: maps.Clone(r.seenRunning), pulls: maps.Clone(r.pulls),
		finalPhases: maps.Clone(r.finalPhases), requests: maps.Clone(r.requests),
		jobs: r.jobs.clone(), cronJobs: r.cronJobs.clone(), stoppedAt: maps.Clone(r.stoppedAt), nextRun: maps.Clone(r.nextRun),
		cutShort: maps.Clone(r.cutShort), deletions: r.deletions,
	}
}

func (r *replay[S]) clone() *replay[S] {
	return &replay[S]{rules: r.rules, keys: slices.Clone(r.keys), latest: maps.Clone(r.latest), bySeq: maps.Clone(r.bySeq)}
}

// restore reports false, and leaves the log as it is, if a host has come or gone since the
// backup. Whether its key logs in is for the NATS server to say, which is not simulated.
func (w *world) restore() bool {
	w.note("fault", "the log is lost")
	w.disaster.logLost = true
	for len(w.controllers) > 0 {
		w.controllers[0].kill()
	}
	w.advance(lossLasts)
	defer w.ensureController()
	w.disaster.logLost = false
	if slices.ContainsFunc(w.hosts, func(m *machine) bool {
		then, now := w.disaster.backup.nodes.latest[events.NodeKey(m.ID)].State, w.oracle.nodes.latest[events.NodeKey(m.ID)].State
		return then.Key != now.Key || then.Terminated != now.Terminated
	}) {
		return false
	}
	o := &w.oracle
	w.log, o.recorded, o.auditor = &eventlog.Memory{}, w.disaster.backup.clone(), audit.NewVerifier()
	maps.Copy(w.vault.sealed, w.disaster.values)
	for _, record := range o.records {
		commit := o.decode(record)
		if _, err := w.log.Append(context.Background(), eventlog.Entry{Key: record.Key, Prev: commit.Prev, Data: record.Data}); err != nil {
			panic(err)
		}
		o.audit(record, commit)
	}
	w.disaster.restoredAt = w.now
	w.findUnknownWork()
	if w.kube != nil {
		w.kube.killNode(latency) // A real one starts afresh.
	}
	fold := o.cluster.latest[events.ClusterKey]
	fold.Key = events.ClusterKey
	entry, _ := fold.Entry(events.Commit{ID: w.newID("id-"), Time: w.now, Events: events.List{events.Restored{}}})
	seq, _ := w.log.Append(context.Background(), entry)
	o.stored(events.Record{Key: entry.Key, Seq: seq, Data: entry.Data})
	return true
}

func (w *world) findUnknownWork() {
	o := &w.oracle
	w.disaster.unknownMachines, w.disaster.routed = map[string]bool{}, map[string]bool{}
	// Nothing shows whose route it was once a machine is gone, so the admin removes those.
	maps.DeleteFunc(w.cloud.routes, func(_ netip.Prefix, id string) bool { return w.cloud.byID[id].terminated && o.history[id] == nil })
	for _, id := range w.cloud.routes {
		w.disaster.routed[id] = true
	}
	for _, m := range slices.Concat(w.cloud.existing(), w.hosts) {
		node := o.history[m.ID]
		w.disaster.unknownMachines[m.ID] = node == nil
		for _, c := range m.containers {
			if node == nil || node.slot(c.Claim.Slot).holder != c.Claim {
				o.abandoned[c.Claim], o.disowned[c.Claim] = true, true
			}
		}
	}
}

func (o *oracle) paused() bool { return o.cluster.latest[events.ClusterKey].State.Paused }

// resume plays an admin who repeats the command until the pause is over.
func (w *world) resume() {
	if w.oracle.paused() {
		w.toControllers(reactor.Request{Message: protocol.Resume{}, Origin: reactor.Origin{By: "user"}, Reply: reactor.NoReply})
		w.after(userTimeout, w.resume)
	}
}

// afterRestore is the label that updates bring from then on.
const afterRestore = "restored"

func (w *world) updateEveryPod() {
	for _, key := range w.oracle.pods.keys {
		if s := w.oracle.pods.latest[key].State; s.Exists() && s.Owner == nil && w.random.IntN(2) == 0 {
			pod := s.Pod.DeepCopy()
			pod.Labels = map[string]string{"version": afterRestore}
			w.command(func() reactor.Message { return protocol.UpdatePod{Pod: pod} })
		}
	}
}

// hasManifest allows for an update that the log has lost, until there is a newer one.
func (w *world) hasManifest(c *container, pod *corev1.Pod) bool {
	return maps.Equal(c.Pod.Labels, pod.Labels) || w.disaster.unknownMachines != nil && pod.Labels["version"] != afterRestore
}

// clearUnknownWork plays an admin who, once a minute, gives up the machines and claims that the log does not know.
func (w *world) clearUnknownWork() {
	for _, key := range w.oracle.nodes.keys {
		switch s := w.oracle.nodes.latest[key].State; {
		case s.Ending != nil:
		case s.SetAside != nil:
			w.order("remove", key.Name, "")
		case len(s.UnknownClaims) > 0:
			w.order("uncordon", key.Name, "")
		}
	}
	w.after(time.Minute, w.clearUnknownWork)
}

func (c *controller) requireIdleIfPaused(request reactor.Request) {
	idle := request.From == protocol.Restorer || request.Message.To() == entity.LogAddress
	c.require(idle || !c.oracle.paused(), "%s sends %T during the pause", request.From, request.Message)
}

// requireKnown checks that no cell is ended while it may be doing work that the restored log does not know.
func (o *oracle) requireKnown(name, reason string) {
	m := o.cloud.byID[name]
	working := slices.ContainsFunc(m.containers, func(c *container) bool { return o.disowned[c.Claim] && setOf(c.Pod) == "" })
	// A known cell that nobody hears is ended as ever.
	unheard := reason == protocol.EndSilent || reason == protocol.EndBootTimeout
	o.require(reason == protocol.EndDeleted || m.stopped || m.doomed || !o.disaster.unknownMachines[name] && (!working || unheard),
		"%s is ended as %s, though the restored log does not know what it is doing", name, reason)
}
