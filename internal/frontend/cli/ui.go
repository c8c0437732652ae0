package cli

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/frontend/ui"
)

const (
	minUICommits = 100
	maxUICommits = 5_000_000
)

// viewOf gives the end of a link, from its "#". The rest is the sender's address, and is never contacted.
func viewOf(args []string) (view string, isLink bool) {
	if len(args) == 0 {
		return "", true
	}
	link, err := url.Parse(args[0])
	if err != nil || link.Scheme != "http" && !strings.HasPrefix(args[0], "#") {
		return "", false
	}
	return (&url.URL{Fragment: link.Fragment, RawFragment: link.RawFragment}).String(), true
}

func newUI(globals *Globals) *cobra.Command {
	var since momentFlag
	options := ui.Options{History: globals.History, Locate: func() (client.Config, error) {
		config, err := globals.locate()
		config.Patience = controllerTimeout
		return config, err
	}}
	cmd := &cobra.Command{
		Use:   "ui [LINK]",
		Short: "Serve a read-only page of the pods, nodes and Jobs through time",
		Long: `Serve a page with a timeline of the pods, nodes, Jobs, CronJobs and quotas, their cost,
and each pod's history, output and files, until interrupted. It listens only on loopback.
Whoever has the URL that it prints can read all of that, and change nothing.

With a link that was copied from the page, by you or by a colleague, the URL opens that view.`,
		Example: `  cellactor ui
  cellactor ui --listen 127.0.0.1:8080 --since 2h
  cellactor ui 'http://127.0.0.1:41234/#labels=batch%3Dnightly&outcome=Failed'`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			view, isLink := viewOf(args)
			switch {
			case !isLink:
				return usageError(cmd, "the argument is not a link of the page, which starts with http:// or #")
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
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), server.URL()+view); err != nil {
				return err
			}
			return server.Serve(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Listen, "listen", "127.0.0.1:0", "a loopback address and a port; 0 takes a free one")
	flags.Var(&since, "since", "start the timeline at "+momentForms)
	flags.IntVar(&options.MaxCommits, "max-commits", ui.DefaultMaxCommits,
		"the most commits on the timeline, whose start moves on beyond that")
	globals.AddArchivesFlag(flags)
	return cmd
}
