package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/frontend/cli"
	"github.com/cellactor/cellactor/internal/provider"
)

// tryCell has a controller of its own keep one warm cell. That has its own log, so
// no waiting pod of the real one is started; the log stays until the cell is gone,
// so the next trial ends what an interrupted one has left.
func tryCell(cmd *cobra.Command, options controller.Options) provider.Check {
	const name = "trial cell"
	options.Dir = options.Dir.Trial()
	options.Config.WarmPools, options.Config.Limits = []config.WarmPool{{Count: 1}}, config.Limits{MaxCells: 1}
	options.Config.Secrets, options.Config.Files = config.Secrets{}, config.Default().Files
	c, err := controller.Start(cmd.Context(), options)
	if err != nil {
		return provider.Required(name, err)
	}
	progress, began := cli.NewProgress(cmd.ErrOrStderr()), time.Now()
	progress.Set("waiting for a cell to join")
	machine, err := c.AwaitCell(cmd.Context())
	took := time.Since(began).Round(time.Second / 10)
	progress.Clear()

	// Ctrl-C ends the wait for the cell, and not the wait for its end.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), trialCleanup)
	defer cancel()
	cmd.SetContext(ctx)
	if left := drain(cmd, c); left != nil {
		return provider.Required(name,
			errors.Join(err, fmt.Errorf("the cell may still run; end it with cellactor down --data-dir %s: %w", options.Dir, left)))
	}
	check := provider.Required(name, errors.Join(err, os.RemoveAll(string(options.Dir))))
	check.Found = fmt.Sprintf("%s (%s) joined after %s, and has been ended", machine.ID, machine.InstanceType, took)
	if advice := options.Config.Driver().JoinAdvice; err != nil && machine.ID != "" && advice != nil {
		check.Fix = advice(machine)
	}
	return check
}

const trialCleanup = 5 * time.Minute
