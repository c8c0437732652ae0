package dispenser

import "github.com/cellactor/cellactor/internal/api/protocol"

// A pod that a set's deletion or a down covers gets no slot, and no cell is bought for it.
// It stays in the queue until it has recorded its own deletion.

func (d *dispenser) deletionChanged(deletion protocol.DeletionSummary) {
	d.deletions.Update(deletion)
	for _, w := range d.queue.ordered {
		d.judge(w)
	}
	if deletion.IsDown() && d.draining != deletion.Live() {
		d.draining = deletion.Live()
		d.replan()
	}
}

// judge notes whether a deletion covers the pod, and withdraws its offer if that has changed.
func (d *dispenser) judge(w *waiter) {
	deleting := d.deletions.Cover(w.pod.Pod, w.pod.Order, w.pod.SharesNode())
	if deleting == w.deleting {
		return
	}
	w.deleting = deleting
	// No plan has looked at the hosts for it meanwhile.
	w.hostless = false
	if node := w.offered.node; node != "" {
		d.queue.offer(w, "", "")
		d.reconsider(node)
	}
	d.planSoon()
}

// warmPools gives the configured pools, or none during a down.
func (d *dispenser) warmPools() []Pool {
	if d.draining {
		return nil
	}
	return d.config.Pools
}
