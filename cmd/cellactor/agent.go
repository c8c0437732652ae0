package main

import (
	"errors"
	"log/slog"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/cell"
	"github.com/cellactor/cellactor/internal/cli"
	"github.com/cellactor/cellactor/internal/provider/local"
)

func newAgent(*cli.Globals) *cobra.Command {
	var cellDir string
	cmd := &cobra.Command{
		Use:     "agent",
		Short:   "Run a cell's agent; the controller starts these itself",
		Example: "  cellactor agent --cell-dir ~/.local/state/cellactor/cells/cell-1a2b3c4d-0",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cellDir == "" {
				return errors.New("an agent needs the --cell-dir that a controller made for it; run cellactor up instead")
			}
			return runAgent(cmd, cellDir)
		},
	}
	cmd.Flags().StringVar(&cellDir, "cell-dir", "", "the cell's directory")
	return cmd
}

func runAgent(cmd *cobra.Command, cellDir string) error {
	inside, err := local.Enter(cellDir)
	if err != nil {
		return err
	}
	log := newLogger(slog.LevelInfo)
	settings, err := uplink.ReadSettings(filepath.Join(cellDir, local.ConfigFile))
	if err != nil {
		return err
	}
	conn, err := uplink.Dial(filepath.Join(cellDir, "agent.nk"), settings, log)
	if err != nil {
		return err
	}
	link := uplink.New(conn, log)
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
			Architecture: runtime.GOARCH, AgentVersion: buildVersion(), AgentPID: inside.HostPID, Capacity: settings.Capacity,
		},
	})
	if err != nil {
		return err
	}
	log.Info("the agent is running", "node", settings.Node)
	// There is nothing to tidy: the cell, and all in it, ends with this process.
	<-cmd.Context().Done()
	return nil
}
