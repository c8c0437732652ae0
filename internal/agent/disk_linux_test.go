package agent_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

func TestMain(m *testing.M) { os.Exit(testbed.Isolate(m)) }

func TestAnAgentThatStartsOnAFullDiskGoesOnOnceThereIsRoom(t *testing.T) {
	dir := testbed.SmallDisk(t, "size=1m")
	filler := testbed.FillDisk(t, dir, 0)
	r := &rig{T: t, reports: make(chan protocol.Report, 8)}
	config := agent.Config{Node: "box", Heartbeat: 10 * time.Millisecond, Runtime: r, Disk: agent.File(filepath.Join(dir, "ledger.json"))}
	r.system = actors.New(actors.Config{
		Kinds: []events.Kind{protocol.KindAgent}, Outside: r.carry, Log: slog.New(slog.DiscardHandler),
		New: func(_ reactor.Address, env reactor.Env) reactor.Reactor { return agent.New(env, config) },
	})
	t.Cleanup(r.system.Stop)
	r.report(protocol.WorkloadSlot)
	if _, err := r.system.Ask(t.Context(), start(protocol.WorkloadSlot), reactor.Origin{})(); err == nil {
		t.Fatal("it started a pod that it could not record")
	}

	testbed.Must(t, os.Remove(filler))
	testbed.Eventually(t, "the status is reported", func() bool { return len(r.reports) > 0 })
	r.order(start(protocol.WorkloadSlot))

	// Once it has had room, it can remove a pod on a disk that has none.
	testbed.FillDisk(t, dir, 0)
	r.order(protocol.Scrub{Claim: claimOn(protocol.WorkloadSlot)})
	if ledger, err := config.Disk.Load(); err != nil || ledger.Slots[protocol.WorkloadSlot].MinEpoch != 1 {
		t.Error(errors.Join(errors.New("the scrub is not on record"), err))
	}
}
