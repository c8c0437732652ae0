package mirror

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
)

const (
	// deletionsPause is the time without a deletion after which the deletion of a batch counts as over.
	deletionsPause = 2 * time.Second
	// maxDeletionHold keeps a cluster that never stops deleting from keeping a pod alive.
	maxDeletionHold = 5 * time.Minute
	holdRecheck     = 250 * time.Millisecond
)

// Cancelling keeps the pods of a batch from starting while the batch is being deleted. A cluster deletes pods one by one, so a freed
// cell could go to a pod that is about to be deleted too. While deletions keep coming and some pod waits for a cell, Cancelling
// therefore puts off deleting the mirror pods that have a cell. Its zero value is ready, and it is safe for concurrent use.
type Cancelling struct {
	mu sync.Mutex
	// waiting has the cluster's pods that a freed cell could go to.
	waiting map[string]bool
	// unsettled has the deleted pods that have yet to be handled, each with the value that deletions had at its deletion.
	unsettled map[string]int
	deletions int
	lastAt    time.Time
	// heldSince has when each mirror pod's deletion was first put off.
	heldSince map[string]time.Time
}

// Changed notes a change of the cluster's pod. before is nil for a new pod, and after is nil for a removed pod.
func (c *Cancelling) Changed(name string, before, after *corev1.Pod, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open()
	if isLive(after) && awaitsCell(after) {
		c.waiting[name] = true
	} else {
		delete(c.waiting, name)
	}
	switch {
	case isLive(before) && (after == nil || after.DeletionTimestamp != nil || after.UID != before.UID):
		c.noteDeletion(name, now)
	case before == nil && after != nil && after.DeletionTimestamp != nil: // It was deleted while the node was away.
		c.noteDeletion(name, now)
	}
}

// Vanished notes a mirror pod whose original the cluster no longer has.
func (c *Cancelling) Vanished(name string, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open()
	c.noteDeletion(name, now)
}

func isLive(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && !isFinished(pod)
}

// awaitsCell is false for a pod that is Pending on its cell, and for a pod that the node holds back, such as a DaemonSet's.
func awaitsCell(pod *corev1.Pod) bool {
	m := markOf(pod)
	return pod.Status.Phase == corev1.PodPending && m.Status != held && !hasCell(commands.Stage(m.Reason))
}

func (c *Cancelling) open() {
	if c.waiting == nil {
		c.waiting, c.unsettled, c.heldSince = map[string]bool{}, map[string]int{}, map[string]time.Time{}
	}
}

func (c *Cancelling) noteDeletion(name string, now time.Time) {
	c.deletions++
	c.unsettled[name] = c.deletions
	c.lastAt = now
}

// Look is called before the facts of a name are gathered. Call settled once the controller has taken the step's command.
func (c *Cancelling) Look(name string) (settled func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	seen := c.unsettled[name]
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.unsettled[name] == seen {
			delete(c.unsettled, name)
		}
	}
}

// Pace gives the step without its deletion, if that would free a cell too early.
func (c *Cancelling) Pace(name string, f Facts, step Step) Step {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open()
	since, held := c.heldSince[name]
	if !held {
		since = f.Now
	}
	if step.Delete == nil || !freesCell(f.Holder) || !c.isUnderWay(name, f.Now) || f.Now.Sub(since) >= maxDeletionHold {
		delete(c.heldSince, name)
		return step
	}
	c.heldSince[name] = since
	step.Delete, step.Recheck = nil, holdRecheck
	return step
}

// freesCell is false for a mirror pod that has no cell, or is giving its cell back anyway.
func freesCell(mirrorPod *corev1.Pod) bool {
	return mirrorPod != nil && hasCell(client.PodStage(mirrorPod))
}

func hasCell(stage commands.Stage) bool {
	return stage == commands.StageDispatching || stage == commands.StageStarting || stage == commands.StageRunning
}

func (c *Cancelling) isUnderWay(except string, now time.Time) bool {
	others := len(c.unsettled)
	if c.unsettled[except] > 0 {
		others--
	}
	return others > 0 || len(c.waiting) > 0 && now.Sub(c.lastAt) < deletionsPause
}
