package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/cell"
	"github.com/cellactor/cellactor/internal/cell/network"
	"github.com/cellactor/cellactor/internal/cli"
	"github.com/cellactor/cellactor/internal/keeper"
	"github.com/cellactor/cellactor/internal/provider/ec2/guest"
	"github.com/cellactor/cellactor/internal/provider/local"
	"github.com/cellactor/cellactor/internal/workload"
)

func newAgent(*cli.Globals) *cobra.Command {
	var cellDir string
	var standalone, onEC2, asKeeper bool
	cmd := &cobra.Command{
		Use:     "agent",
		Short:   "Run a cell's agent; the controller starts these itself",
		Example: "  cellactor agent --cell-dir ~/.local/state/cellactor/cells/cell-1a2b3c4d-0",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cellDir == "" {
				return errors.New("an agent needs the --cell-dir that a controller made for it; run cellactor up instead")
			}
			log := newLogger(slog.LevelInfo)
			if !standalone && !onEC2 && !asKeeper {
				return runLocalAgent(cmd.Context(), cellDir, log)
			}
			dir, err := filepath.Abs(cellDir)
			if err != nil {
				return err
			}
			options := keeper.Options{Dir: dir, Build: buildVersion(), Args: []string{"agent", "--keeper", "--cell-dir", dir}, Log: log}
			switch {
			case onEC2 && asKeeper:
				return guest.Keep(cmd.Context(), options)
			case onEC2:
				options.Args = append(options.Args, "--ec2")
				return guest.Run(cmd.Context(), options)
			case asKeeper:
				return keeper.Main(cmd.Context(), options, cell.Options{Network: network.Routed})
			}
			return runStandaloneAgent(cmd.Context(), options)
		},
	}
	cmd.Flags().StringVar(&cellDir, "cell-dir", "", "the cell's directory")
	cmd.Flags().BoolVar(&standalone, "standalone", false, "keep the containers in a process of their own, so that the agent can be restarted")
	cmd.Flags().BoolVar(&onEC2, "ec2", false, "be the standalone agent of an EC2 instance, which powers the machine off when it is abandoned")
	cmd.Flags().BoolVar(&asKeeper, "keeper", false, "be the process that keeps the containers")
	cmd.Flag("keeper").Hidden = true
	return cmd
}

func runLocalAgent(ctx context.Context, cellDir string, log *slog.Logger) error {
	inside, err := local.Enter(cellDir)
	if err != nil {
		return err
	}
	_, err = startAgent(cellDir, inside.HostPID, log, func(observer workload.Observer) (keeper.Runtime, error) {
		inside.Runtime.Observer, inside.Runtime.Log = observer, log
		return cell.New(inside.Runtime)
	})
	if err != nil {
		return err
	}
	// There is nothing to tidy: the cell, and all in it, ends with this process.
	<-ctx.Done()
	return nil
}

// runStandaloneAgent leaves the pods running, however it ends.
func runStandaloneAgent(ctx context.Context, o keeper.Options) error {
	var containers *keeper.Client
	link, err := startAgent(o.Dir, os.Getpid(), o.Log, func(workload.Observer) (_ keeper.Runtime, err error) {
		containers, err = keeper.Open(ctx, o)
		return containers, err
	})
	if err != nil {
		return err
	}
	defer containers.Close()
	return containers.Serve(ctx, link)
}

func startAgent(cellDir string, pid int, log *slog.Logger, newRuntime func(workload.Observer) (keeper.Runtime, error)) (*uplink.Uplink, error) {
	settings, err := uplink.ReadSettings(filepath.Join(cellDir, local.ConfigFile))
	if err != nil {
		return nil, err
	}
	conn, err := uplink.Dial(filepath.Join(cellDir, "agent.nk"), settings, log)
	if err != nil {
		return nil, err
	}
	link := uplink.New(conn, log)
	containers, err := newRuntime(link)
	if err != nil {
		return nil, err
	}
	err = link.Add(agent.Config{
		Node:      settings.Node,
		Heartbeat: settings.Heartbeat.Duration,
		Runtime:   containers,
		Disk:      agent.File(filepath.Join(cellDir, "ledger.json")),
		Info: events.NodeInfo{
			Architecture: runtime.GOARCH, AgentVersion: buildVersion(), AgentPID: pid, Capacity: settings.Capacity,
		},
	})
	if err != nil {
		return nil, err
	}
	log.Info("the agent is running", "node", settings.Node)
	return link, nil
}
