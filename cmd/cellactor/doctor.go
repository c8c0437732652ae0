package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/control/filestore/s3store"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/frontend/cli"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/program"
)

func newDoctor(globals *cli.Globals) *cobra.Command {
	var flags upFlags
	var launch bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check what up needs, and say how to get what is missing",
		Long: `Check what up needs, and say how to get what is missing. It takes up's flags, and
leaves nothing behind. For local cells it makes a pod's network and tries it, without
contacting another machine. With --launch, if all is well, it then starts one cell,
waits for it to join, and ends it. In a cloud that is billed for a minute or two.`,
		Example: `  cellactor doctor
  cellactor doctor --config cellactor.yaml --launch`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, invalid := flags.settings()
			dir, err := globals.DataDir()
			if err != nil {
				return err
			}
			options := controller.Options{Dir: dir, Listen: flags.address(settings), Config: settings, Log: program.Logger(slog.LevelError)}
			options.OpenBucket = s3store.Open
			checks := diagnose(cmd, globals, options, invalid)
			if launch && !slices.ContainsFunc(checks, func(check provider.Check) bool { return check.Fatal && check.Problem != "" }) {
				checks = append(checks, tryCell(cmd, options))
			}
			return report(cmd, checks)
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&launch, "launch", false, "also prove that one cell can join")
	return cmd
}

func diagnose(cmd *cobra.Command, globals *cli.Globals, options controller.Options, invalid error) []provider.Check {
	dir, name, running := options.Dir, options.Config.Provider, options.Dir.InUse()
	checks := []provider.Check{provider.Required("configuration", invalid)}
	for _, field := range options.Config.Ineffective() {
		if invalid == nil {
			checks = append(checks, provider.Check{
				Name: "configuration", Problem: fmt.Sprintf("%s has no effect with the provider %s", field, name),
			})
		}
	}
	if running {
		checks = append(checks, provider.Check{
			Name: "data directory", Problem: fmt.Sprintf("%s is %v", dir, datadir.ErrInUse),
			Fix: "to run a second controller, give it another --data-dir and --listen",
		}, provider.Required("running controller", ping(cmd, globals)))
	} else {
		checks = append(checks,
			provider.Required("data directory", checkWritable(dir)), provider.Required("port", natsserver.CheckListen(options.Listen, true)))
	}
	if invalid == nil {
		checks = append(checks, options.Doctor(cmd.Context(), running)...)
	}
	return checks
}

func ping(cmd *cobra.Command, globals *cli.Globals) error {
	c, err := globals.Connect(cmd.Context())
	if err == nil {
		_, err = c.Nodes(cmd.Context(), client.Selection{})
	}
	return err
}

// checkWritable looks at the directory or, if up has yet to make it, at the
// nearest one above.
func checkWritable(dir datadir.Dir) error {
	path := string(dir)
	info, err := os.Stat(path)
	for errors.Is(err, fs.ErrNotExist) {
		path = filepath.Dir(path)
		info, err = os.Stat(path)
	}
	if err == nil && !info.IsDir() {
		err = unix.ENOTDIR
	}
	if err == nil {
		err = unix.Access(path, unix.W_OK)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be written (%w); pass another --data-dir", path, err)
	}
	return nil
}

func report(cmd *cobra.Command, checks []provider.Check) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	failed := 0
	for _, check := range checks {
		verdict := "warning"
		if check.Problem == "" {
			verdict = "ok"
		} else if check.Fatal {
			verdict, failed = "FAILED", failed+1
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", verdict, check.Name, cmp.Or(check.Problem, check.Found))
		if check.Fix != "" {
			fmt.Fprintf(table, "\t\t%s\n", check.Fix)
		}
	}
	if err := table.Flush(); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("%s failed", cli.Count(failed, "check"))
}
