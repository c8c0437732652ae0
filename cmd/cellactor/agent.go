package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/internal/cli"
	"github.com/cellactor/cellactor/internal/host"
	"github.com/cellactor/cellactor/internal/keeper"
	"github.com/cellactor/cellactor/internal/keys"
	"github.com/cellactor/cellactor/internal/program"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider/ec2/guest"
	"github.com/cellactor/cellactor/internal/provider/local"
	"github.com/cellactor/cellactor/internal/wire"
)

const (
	tokenVar      = "CELLACTOR_TOKEN"
	maxTokenBytes = 16 << 10
)

type agentFlags struct {
	dir, token, name, url string
	slots                 int
	leave                 bool
	// These are for the program's own use.
	inLocalCell, onEC2, asKeeper bool
}

func newAgent(globals *cli.Globals) *cobra.Command {
	var f agentFlags
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Join this machine to a controller as a host, and run its pods",
		Long: `Join this machine to a controller as a host, and run its pods. It needs root and
runc, and stays in the foreground.

The first start needs a token, which cellactor token makes. Later starts need no
flag. Stopping the agent leaves the pods running, and the next one takes them
over. If its node is deleted, it removes its pods and exits.`,
		Example: `  sudo cellactor agent --token cellactor1.dGxz…
  cellactor token | ssh root@box cellactor agent --token - --slots 4`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // It may be a token, so it is not repeated.
				return errors.New("agent takes no arguments; a token goes after --token, as one word")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd, globals) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.token, "token", "", "a join token, or - to read one from standard input (default $"+tokenVar+")")
	flags.StringVar(&f.name, "name", "", "the node's name (default the token's node, else the node that is expected at this address, else the host name)")
	flags.IntVar(&f.slots, "slots", 0, "how many workloads may run at a time (default as at the last start, else 1)")
	flags.StringVar(&f.url, "url", "", "where to reach the controller (default as at the last start, else as the token says)")
	flags.StringVar(&f.dir, "cell-dir", "", "the directory for the key, the images and the pods (default agent/ in the data directory)")
	flags.BoolVar(&f.leave, "leave", false, "stop and remove this host's pods, forget its key, and exit")
	flags.BoolVar(&f.inLocalCell, "local", false, "be the agent of a local cell")
	flags.BoolVar(&f.onEC2, "ec2", false, "be the agent of an EC2 cell, which powers the machine off when it is abandoned")
	flags.BoolVar(&f.asKeeper, "keeper", false, "be the process that keeps the containers")
	for _, name := range []string{"local", "ec2", "keeper"} {
		cmd.Flag(name).Hidden = true
	}
	cmd.MarkFlagsMutuallyExclusive("leave", "token")
	return cmd
}

func (f agentFlags) run(cmd *cobra.Command, globals *cli.Globals) error {
	ctx, log := cmd.Context(), program.Logger(slog.LevelInfo)
	// By then it has joined, and has mostly done with the code for that.
	defer time.AfterFunc(time.Second, program.Shed).Stop()
	if f.inLocalCell {
		return runLocalAgent(ctx, f.dir, log)
	}
	dir, err := f.directory(globals)
	if err != nil {
		return err
	}
	options := keeper.Options{Dir: dir, Build: program.Version(), Args: []string{"agent", "--keeper", "--cell-dir", dir}, Log: log}
	switch {
	case f.onEC2 && f.asKeeper:
		return guest.Keep(ctx, options)
	case f.onEC2:
		options.Args = append(options.Args, "--ec2")
		return guest.Run(ctx, options)
	case f.asKeeper:
		return host.Keep(ctx, options)
	}
	return f.runOnHost(cmd, options)
}

func (f agentFlags) directory(globals *cli.Globals) (string, error) {
	if f.dir != "" {
		return filepath.Abs(f.dir)
	}
	data, err := globals.DataDir()
	return data.Agent(), err
}

func (f agentFlags) runOnHost(cmd *cobra.Command, o keeper.Options) error {
	options, err := f.hostOptions(cmd, o)
	switch {
	case err != nil:
		return err
	case os.Geteuid() != 0:
		return errors.New("an agent needs root, to make its pods' networks and mounts; run it with sudo")
	case f.leave:
		if err := host.Leave(cmd.Context(), o); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "this host has removed its pods and forgotten its key; if its node is still listed, run cellactor delete node")
		return err
	}
	// No token is spent on a machine that can run nothing.
	if err := errors.Join(checkMachine(o.Log), local.PrepareDir(o.Dir)); err != nil {
		return err
	}
	return host.Run(cmd.Context(), options)
}

func (f agentFlags) hostOptions(cmd *cobra.Command, o keeper.Options) (options host.Options, err error) {
	options = host.Options{Options: o, Name: f.name, Slots: f.slots}
	if cmd.Flags().Changed("slots") && (f.slots < 1 || f.slots > protocol.MaxSlots) {
		return options, fmt.Errorf("--slots must be from 1 to %d", protocol.MaxSlots)
	}
	if err := wire.CheckHostName(f.name); err != nil && f.name != "" {
		return options, fmt.Errorf("--name: %w", err)
	}
	if f.url != "" {
		if options.URL, err = wire.ControllerURL(f.url); err != nil {
			return options, fmt.Errorf("--url: %w", err)
		}
	}
	options.Invitation, err = f.invitation(cmd.InOrStdin())
	return options, err
}

// invitation is nil if no token was given.
func (f agentFlags) invitation(stdin io.Reader) (*keys.Invitation, error) {
	token := cmp.Or(f.token, os.Getenv(tokenVar))
	// The keeper, and all that it starts, would inherit it.
	if err := os.Unsetenv(tokenVar); err != nil || token == "" {
		return nil, err
	}
	if token == "-" {
		line, err := bufio.NewReader(io.LimitReader(stdin, maxTokenBytes)).ReadString('\n')
		if token = line; err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("read the token: %w", err)
		}
	}
	invitation, err := keys.ParseInvitation(token)
	return &invitation, err
}
