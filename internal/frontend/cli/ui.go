package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/frontend/ui"
)

const (
	minUICommits = 100
	maxUICommits = 5_000_000
)

func newUI(globals *Globals) *cobra.Command {
	var since momentFlag
	options := ui.Options{History: globals.History, Locate: func() (client.Config, error) {
		config, err := globals.locate()
		config.Patience = controllerTimeout
		return config, err
	}}
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a read-only page of the pods and nodes through time",
		Long: `Serve a page with a timeline of the pods and nodes, and each pod's history and output,
until interrupted. It listens only on loopback. Whoever has the URL that it prints can
read all of that, and change nothing.`,
		Example: `  cellactor ui
  cellactor ui --listen 127.0.0.1:8080 --since 2h`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case options.MaxCommits < minUICommits || options.MaxCommits > maxUICommits:
				return usageError(cmd, "--max-commits is from %d to %d", minUICommits, maxUICommits)
			case since.Time.After(time.Now()):
				return usageError(cmd, "--since %s is in the future", &since)
			}
			options.Since = since.Moment
			options.Warn = func(text string) { warn(cmd.ErrOrStderr(), "%s", text) }
			server, err := ui.Listen(options)
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			defer server.Close()
			// The server would wait for ever for a controller that was never there.
			c, err := globals.Connect(cmd.Context())
			if err != nil {
				return err
			}
			c.Close()
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), server.URL()); err != nil {
				return err
			}
			return server.Serve(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Listen, "listen", "127.0.0.1:0", "a loopback address and a port; 0 takes a free one")
	flags.Var(&since, "since", "start the timeline at "+momentForms)
	flags.IntVar(&options.MaxCommits, "max-commits", ui.DefaultMaxCommits,
		"the most commits of pods and nodes on the timeline, whose start moves on beyond that")
	globals.AddArchivesFlag(flags)
	return cmd
}
