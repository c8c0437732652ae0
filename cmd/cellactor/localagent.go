package main

import (
	"context"
	"log/slog"
	"path/filepath"
	"runtime"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/cell"
	"github.com/cellactor/cellactor/internal/program"
	"github.com/cellactor/cellactor/internal/provider/local"
)

func runLocalAgent(ctx context.Context, cellDir string, log *slog.Logger) error {
	inside, err := local.Enter(cellDir)
	if err != nil {
		return err
	}
	settings, err := uplink.ReadSettings(filepath.Join(cellDir, local.ConfigFile))
	if err != nil {
		return err
	}
	conn, err := uplink.Dial(filepath.Join(cellDir, "agent.nk"), settings, log)
	if err != nil {
		return err
	}
	link := uplink.New(conn, log)
	link.SendSigns(uplink.Signs{PeakMemory: inside.Runtime.Cgroup.PeakMemory})
	inside.Runtime.Observer, inside.Runtime.Log = link, log
	containers, err := cell.New(inside.Runtime)
	if err != nil {
		return err
	}
	err = link.Add(agent.Config{
		Node:      settings.Node,
		Heartbeat: settings.Heartbeat.Duration,
		Runtime:   containers,
		Disk:      agent.File(filepath.Join(cellDir, "ledger.json")),
		Info: events.NodeInfo{
			Architecture: runtime.GOARCH, AgentVersion: program.Version(), AgentPID: inside.HostPID, Capacity: settings.Capacity,
		},
	})
	if err != nil {
		return err
	}
	log.Info("the agent is running", "node", settings.Node)
	// There is nothing to tidy: the cell, and all in it, ends with this process.
	<-ctx.Done()
	return nil
}
