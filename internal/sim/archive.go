package sim

import (
	"context"
	"slices"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// archive takes the steps of package controller's. The file is the oracle's records.
func (w *world) archive() {
	written := events.ArchiveWritten{From: w.oracle.cluster.latest[events.ClusterKey].State.LastArchive().Through + 1, Through: w.oracle.length()}
	if len(w.controllers) == 0 || written.Through < written.From || w.oracle.paused() {
		return
	}
	c, log := pick(w, w.controllers...), w.log
	ask := func(message reactor.Message, then func(shell.Accepted)) {
		w.carry(reactor.Request{Message: message, Origin: reactor.Origin{By: "user"}, Reply: func(result reactor.Result, err error) {
			if err == nil {
				then(result.(shell.Accepted))
			}
		}}, c.hear)
	}
	ask(protocol.RecordArchive{ArchiveWritten: written}, func(shell.Accepted) {
		closed, _ := c.fleet.Closed(context.Background(), log, written.Through) // In memory it cannot fail.
		for _, entity := range closed {
			ask(shell.Archive{Key: entity.Key, Through: written.Through}, func(stub shell.Accepted) {
				through := stub.Seq - 1
				if w.strikes(purgeCutShort) {
					through = w.random.Uint64N(stub.Seq)
				}
				_ = log.Purge(context.Background(), entity.Key, through) // In memory it cannot fail.
			})
		}
	})
}

// comeBackInAWeek purges the stubs, and uses names again before and after that. Nothing
// has been on its way for minutes, which is what the real week stands for.
func (w *world) comeBackInAWeek() {
	var stubs []events.Record
	for _, key := range w.oracle.pods.keys {
		if fold := w.oracle.pods.latest[key]; fold.Archived() && len(key.Name) == 1 {
			stubs = append(stubs, events.Record{Key: key, Seq: fold.Seq})
			w.after(w.between(latency, 10*latency), func() { w.create(podSpec{name: key.Name, policy: "Never", image: "app", runFor: latency}) })
		}
	}
	w.advance(w.between(latency, 10*latency))
	for _, stub := range stubs {
		w.reach(stubPurged)
		_ = w.log.Purge(context.Background(), stub.Key, stub.Seq)
	}
	w.advance(maxDelay)
	w.require(!slices.ContainsFunc(stubs, func(stub events.Record) bool { return w.oracle.pods.latest[stub.Key].Archived() }), "a name cannot be used again")
	w.controllers[0].crash("a week after an archive")
	w.advance(maxDelay)
	w.settle()
}
