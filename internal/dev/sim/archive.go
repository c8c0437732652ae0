package sim

import (
	"context"
	"slices"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// archive takes the same steps as the product does. The oracle's records stand in for the file.
func (w *world) archive() {
	written := events.ArchiveWritten{
		From: w.oracle.cluster.latest[events.ClusterKey].State.LastArchive().Through + 1, Through: w.oracle.length(),
	}
	if len(w.controllers) == 0 || written.Through < written.From || w.oracle.paused() {
		return
	}
	c, log := pick(w, w.controllers...), w.log
	ask := func(message reactor.Message, then func(entity.Accepted)) {
		w.carry(reactor.Request{Message: message, Origin: reactor.Origin{By: "user"}, Reply: func(result reactor.Result, err error) {
			if err == nil {
				then(result.(entity.Accepted))
			}
		}}, c.hear)
	}
	ask(protocol.RecordArchive{ArchiveWritten: written}, func(entity.Accepted) {
		closed, _ := c.registry.Closed(context.Background(), log, written.Through) // In memory it cannot fail.
		for _, one := range closed {
			ask(entity.Archive{Key: one.Key, Through: written.Through}, func(tombstone entity.Accepted) {
				through := tombstone.Seq - 1
				if w.strikes(purgeCutShort) {
					through = w.random.Uint64N(tombstone.Seq)
				}
				_ = log.Purge(context.Background(), one.Key, through) // In memory it cannot fail.
			})
		}
	})
}

// comeBackInAWeek purges the tombstones, and uses their names again just before and after that. The product waits
// a week so that no message is still on its way; here, minutes of quiet have done the same.
func (w *world) comeBackInAWeek() {
	var tombstones []events.Record
	for _, key := range w.oracle.pods.keys {
		if fold := w.oracle.pods.latest[key]; fold.Archived() && len(key.Name) == 1 {
			tombstones = append(tombstones, events.Record{Key: key, Seq: fold.Seq})
			w.after(w.between(latency, 10*latency), func() { w.create(podSpec{name: key.Name, policy: "Never", image: "app", runFor: latency}) })
		}
	}
	w.advance(w.between(latency, 10*latency))
	for _, tombstone := range tombstones {
		w.reach(tombstonePurged)
		_ = w.log.Purge(context.Background(), tombstone.Key, tombstone.Seq)
	}
	w.advance(maxDelay)
	w.require(!slices.ContainsFunc(tombstones, func(tombstone events.Record) bool { return w.oracle.pods.latest[tombstone.Key].Archived() }),
		"a name cannot be used again")
	w.controllers[0].crash("a week after an archive")
	w.advance(maxDelay)
	w.settle()
}
