package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/bus"
	"github.com/cellactor/cellactor/internal/cli"
	"github.com/cellactor/cellactor/internal/controller"
	"github.com/cellactor/cellactor/internal/datadir"
	"github.com/cellactor/cellactor/internal/provider/fake"
	"github.com/cellactor/cellactor/internal/provider/local"
)

func newDoctor(globals *cli.Globals) *cobra.Command {
	var flags upFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check what up needs, and say how to get what is missing",
		Long:  "Check what up needs, and say how to get what is missing. It takes up's flags, and changes nothing.",
		Example: `  cellactor doctor
  cellactor doctor --config cellactor.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := globals.DataDir()
			if err != nil {
				return err
			}
			settings, err := flags.settings()
			checks := []local.Check{required("configuration", err)}
			if controller.InUse(dir) {
				checks = append(checks, local.Check{
					Name: "data directory", Problem: fmt.Sprintf("%s is %v", dir, controller.ErrInUse),
					Fix: "to run a second controller, give it another --data-dir and --listen",
				}, required("running controller", ping(cmd, globals)))
			} else {
				checks = append(checks, required("data directory", checkWritable(dir)), required("port", bus.CheckListen(flags.listen)))
			}
			if settings.Provider != fake.Name {
				checks = append(checks, local.Checks()...)
			}
			return report(cmd, checks)
		},
	}
	flags.register(cmd)
	return cmd
}

func required(name string, err error) local.Check {
	if err != nil {
		return local.Check{Name: name, Problem: err.Error(), Fatal: true}
	}
	return local.Check{Name: name}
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

func report(cmd *cobra.Command, checks []local.Check) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	failed := 0
	for _, check := range checks {
		verdict := "warning"
		if check.Problem == "" {
			verdict = "ok"
		} else if check.Fatal {
			verdict, failed = "FAILED", failed+1
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", verdict, check.Name, check.Problem)
		if check.Fix != "" {
			fmt.Fprintf(table, "\t\t%s\n", check.Fix)
		}
	}
	if err := table.Flush(); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("%s failed", count(failed, "check"))
}
