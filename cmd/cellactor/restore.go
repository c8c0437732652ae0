package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/internal/control/maintenance"
	"github.com/cellactor/cellactor/internal/frontend/cli"
	"github.com/cellactor/cellactor/internal/history/backup"
	"github.com/cellactor/cellactor/internal/system/program"
)

func newRestore(globals *cli.Globals) *cobra.Command {
	var key backup.Key
	var servers string
	cmd := &cobra.Command{
		Use:   "restore FILE|- --key-file KEY",
		Short: "Put a backup into a data directory, or a NATS cluster, that has no log",
		Long: `Put a backup's log, secrets and keys into a data directory, or a NATS cluster, that has no
log. Stop the controller that it came from first, if that still runs.

The world may have moved on since the backup, so the next up is paused until resume.`,
		Example: `  cellactor restore monday.backup --key-file backup.key
  cellactor up &
  cellactor resume --dry-run
  cellactor resume`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := key.Load(); err != nil {
				return err
			}
			if err := restore(cmd, globals, &key, servers, args[0]); err != nil {
				return fmt.Errorf("restore %s: %w", args[0], err)
			}
			return nil
		},
	}
	key.AddFlag(cmd.Flags())
	addServersFlag(cmd, &servers)
	return cmd
}

func restore(cmd *cobra.Command, globals *cli.Globals, key *backup.Key, servers, path string) error {
	dir, servers, err := locateLog(globals, servers)
	if err != nil {
		return err
	}
	in := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		in = file
	}
	if in, err = key.Decrypt(cli.Interruptible(cmd.Context(), in)); err != nil {
		return err
	}
	from, err := backup.Open(in)
	if err != nil {
		return err
	}
	progress := cli.NewProgress(cmd.ErrOrStderr())
	progress.Set("restoring")
	var last uint64
	var notes []string
	log := program.Logger(slog.LevelError)
	if servers == "" {
		last, err = maintenance.Restore(cmd.Context(), dir, from, log)
	} else {
		last, notes, err = maintenance.RestoreIntoCluster(cmd.Context(), dir, servers, from, log)
	}
	progress.Clear()
	if err != nil {
		return err
	}
	for _, note := range notes {
		cmd.PrintErrln("Warning:", note)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "restored the log up to commit %d, as of %s, into %s\n"+
		"run up, which starts paused, and then resume\n", last, from.TakenAt.Format(time.RFC3339), cmp.Or(servers, string(dir)))
	return err
}
