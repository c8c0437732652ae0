package dispenser

import (
	"slices"

	"github.com/cellactor/cellactor/internal/api/protocol"
)

// A pod that a set's deletion or a down covers gets no slot, and no cell is bought for it. A plan sets such a pod
// aside when its turn comes, so a deletion costs no walk of the queues.

func (d *dispenser) deletionChanged(deletion protocol.DeletionSummary) {
	d.deletions.Update(deletion)
	if !deletion.Live() {
		d.spareDoomed()
	}
	if deletion.IsDown() && d.draining != deletion.Live() {
		d.draining = deletion.Live()
		d.replan()
	}
	d.planSoon()
}

func (d *dispenser) dooms(w *waiter) bool {
	return d.deletions.Cover(w.pod.Pod, w.pod.Order, w.pod.SharesNode())
}

// spareDoomed puts back the pods that no deletion covers any more.
func (d *dispenser) spareDoomed() {
	for _, w := range slices.Clone(d.queue.doomed) {
		if !d.dooms(w) {
			d.queue.enqueue(w)
		}
	}
}

// warmPools gives the configured pools, or none during a down.
func (d *dispenser) warmPools() []Pool {
	if d.draining {
		return nil
	}
	return d.config.Pools
}
