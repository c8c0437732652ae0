package sim

import (
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// The selectors of the simulated users, about the label that their updates set.
const (
	selectsUpdated = "version"
	selectsRest    = "!version"
)

// scheduleDeletions has a user delete sets of pods, and now and then an admin take all down.
func (w *world) scheduleDeletions(within time.Duration) {
	for range pick(w, 0, 0, 1, 3) {
		set := events.PodSet{Namespace: namespace, LabelSelector: pick(w, "", selectsUpdated, selectsRest)}
		byName := w.oneIn(3)
		w.after(pick(w, bootTime+w.between(latency, time.Second), w.between(time.Second, within)), func() {
			if byName {
				set = w.podsNamed("a", "b", "c")
			}
			w.deleteSetOfPods(set)
		})
	}
	if w.oneIn(10) {
		w.after(w.between(time.Second, within), w.goDown)
	}
}

func (w *world) podsNamed(names ...string) (set events.PodSet) {
	for _, name := range names {
		s := w.oracle.pods.latest[events.PodKey(namespace, name)].State
		set.Pods = append(set.Pods, events.PodRef{Namespace: namespace, Name: name, UID: s.UID()})
	}
	return set
}

func (w *world) deleteSetOfPods(set events.PodSet) {
	begin := protocol.BeginDeletion{ID: w.newID("deletion-"), SetDeletionBegun: events.SetDeletionBegun{PodSet: set}}
	for _, key := range w.oracle.pods.keys {
		if s := w.oracle.pods.latest[key].State; s.Exists() && isIn(set, s.Pod) {
			begin.Count++
		}
	}
	w.command(func() reactor.Message { return begin })
}

// goDown is a down after which the controller serves on, as one does that finishes another's.
func (w *world) goDown() { w.command(func() reactor.Message { return protocol.BeginDown{} }) }

func isIn(set events.PodSet, pod *corev1.Pod) bool {
	if len(set.Pods) > 0 {
		return slices.ContainsFunc(set.Pods, func(named events.PodRef) bool { return named.UID == string(pod.UID) })
	}
	if uid, ofJob := strings.CutPrefix(set.LabelSelector, batchv1.ControllerUidLabel+"="); ofJob {
		return pod.Labels[batchv1.ControllerUidLabel] == uid
	}
	_, updated := pod.Labels[selectsUpdated]
	return pod.Namespace == set.Namespace && (set.LabelSelector == "" || updated == (set.LabelSelector == selectsUpdated))
}

// A begunDeletion is a set's deletion, or a down, that the log has and that has not finished.
type begunDeletion struct {
	key events.Key
	seq uint64
	set events.PodSet
}

func (d begunDeletion) covers(pod *corev1.Pod, created uint64) bool {
	if d.key == events.ClusterKey {
		return setOf(pod) == ""
	}
	return created < d.seq && isIn(d.set, pod)
}

func (o *oracle) deletionCommitted(commit events.Commit) {
	for _, event := range commit.Events {
		switch e := event.(type) {
		case events.SetDeletionBegun:
			o.deletions = append(slices.Clip(o.deletions), begunDeletion{commit.Key(), commit.Seq, e.PodSet})
			o.setsBySeq[commit.Seq] = e.PodSet
		case events.DownBegun:
			o.deletions = append(slices.Clip(o.deletions), begunDeletion{key: commit.Key(), seq: commit.Seq})
		case events.SetDeletionFinished, events.DownFinished:
			o.deletions = slices.DeleteFunc(slices.Clone(o.deletions), func(d begunDeletion) bool { return d.key == commit.Key() })
		}
	}
}

// knownDeletions leaves out those that this controller has yet to read.
func (c *controller) knownDeletions() []begunDeletion {
	return slices.DeleteFunc(slices.Clone(c.oracle.deletions), func(d begunDeletion) bool {
		if d.key == events.ClusterKey {
			return c.registry.Cluster().Summary().Seq != d.seq
		}
		return c.registry.Deletion(d.key.Name).Summary().Seq != d.seq
	})
}

// knownPod is the pod as this controller has it.
func (c *controller) knownPod(key events.Key) pod.State {
	return c.oracle.pods.bySeq[c.seen[key]].State
}

// requireDeletionsKept holds what a controller sends against the deletions that it knows of.
func (c *controller) requireDeletionsKept(request reactor.Request) {
	switch m := request.Message.(type) {
	case protocol.Start:
		// A start that has been sent once may be repeated.
		claim, s := m.Claim, c.knownPod(request.From)
		for _, d := range c.knownDeletions() {
			c.require(c.startsSent[claim] || c.oracle.authorizedAt[claim] < d.seq || !d.covers(s.Pod, s.CreatedSeq()),
				"%s is started after %s began", claim.UID, d.key)
		}
		c.requireJobGoesOn(m)
		c.startsSent[claim] = true
	case protocol.FinishDeletion, protocol.FinishDown:
		for _, d := range c.knownDeletions() {
			if d.key == m.To() {
				c.requireNoneLeft(d)
			}
		}
	}
}

func (c *controller) requireNoneLeft(d begunDeletion) {
	for _, key := range c.oracle.pods.keys {
		known, latest := c.knownPod(key), c.oracle.pods.latest[key].State
		spared := known.Exists() && latest.Exists() && latest.UID() == known.UID() && latest.Deletion == nil
		c.require(!spared || !d.covers(known.Pod, known.CreatedSeq()), "%s finishes, and has not deleted %s", d.key, known.UID())
		c.require(d.key != events.ClusterKey || !known.Exists(), "the down finishes while %s exists", key)
	}
	for name, node := range c.nodes {
		c.require(d.key != events.ClusterKey || name != node.Machine.ID ||
			node.Machine.IsHost() || node.Terminated || node.SetAside && !node.Closing,
			"the down finishes while a cell exists")
	}
}

// dooms reports whether a deletion that the witness has heard of covers a pod.
func (w *witness) dooms(pod protocol.PodSummary) bool {
	for key, heard := range w.deletions {
		// Which Job of that name is stopping is known only from what was heard. requireJobGoesOn holds that against the log.
		if key.Kind == events.KindJob && heard.Members.Has(pod.Pod) {
			return true
		}
		if key.Kind != events.KindJob && (begunDeletion{key, heard.Seq, w.oracle.setsBySeq[heard.Seq]}).covers(pod.Pod, pod.Order) {
			return true
		}
	}
	return false
}

// purchases is the dispenser's Env, which holds each new order against the pods that could want it.
type purchases struct {
	reactor.Env
	witness *witness
	placed  map[string]bool
}

func (p purchases) Call(call reactor.Call, reply reactor.Reply) reactor.Cancel {
	if order, is := call.Message.(protocol.OrderCells); is && !p.placed[order.Launch] {
		p.placed[order.Launch] = true
		w := p.witness
		wanted := 0
		for _, pod := range w.pods {
			if pod.Wants > 0 && !w.dooms(pod) {
				wanted++
			}
		}
		w.require(wanted > 0 || w.hadPools && !w.draining, "a cell is ordered, and no pod waits that is not being deleted")
	}
	return p.Env.Call(call, reply)
}
