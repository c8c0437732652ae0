package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/locate"
)

const (
	// controllerTimeout gives a controller that is just starting the time to answer.
	controllerTimeout = 4 * time.Second
	redialPause       = 100 * time.Millisecond
)

// Globals is what all commands share.
type Globals struct {
	dataDir, archives string
	clients           []*client.Client
	// waited says that a controller has been waited for in vain.
	waited bool
	// delays limits the warnings, since many calls may be delayed for one cause.
	delays rate.Sometimes
}

func (g *Globals) tellDelay(reason error) {
	g.delays.Do(func() { warn(os.Stderr, "still trying: %v", reason) })
}

// DataDir gives the data directory, which need not exist.
func (g *Globals) DataDir() (datadir.Dir, error) { return datadir.Find(g.dataDir) }

// Connect finds the controller through --data-dir, else NATS_URL and NATS_NKEY,
// else the default data directory. Main closes the client. Its calls fail with
// client.ErrNoController after a few seconds of silence.
func (g *Globals) Connect(ctx context.Context) (*client.Client, error) {
	c, _, err := g.dial(ctx, g.locate)
	return c, err
}

// dial locates the controller on each try, as a starting controller may change its address.
func (g *Globals) dial(ctx context.Context, find func() (client.Config, error)) (*client.Client, client.Config, error) {
	for deadline := time.Now().Add(controllerTimeout); ; {
		config, err := find()
		if err == nil {
			var c *client.Client
			config.Patience, config.OnDelay = controllerTimeout, g.tellDelay
			if c, err = client.Connect(config); err == nil {
				g.clients = append(g.clients, c)
				return c, config, nil
			}
		}
		if !errors.Is(err, client.ErrNoController) || g.waited || time.Now().After(deadline) {
			return nil, config, err
		}
		if !backoff.Sleep(ctx, redialPause) {
			return nil, config, fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// connectToFollow is Connect for commands that wait out an outage. It warns when the connection is lost.
func (g *Globals) connectToFollow(cmd *cobra.Command) (*client.Client, error) {
	c, _, err := g.dial(cmd.Context(), func() (client.Config, error) {
		config, err := g.locate()
		config.OnConnection = func(connected bool) {
			if !connected {
				warn(cmd.ErrOrStderr(), "lost the controller at %s; waiting for it to return", config.URL)
			}
		}
		return config, err
	})
	return c, err
}

func (g *Globals) locate() (client.Config, error) { return locate.Controller(g.dataDir) }

func (g *Globals) close() {
	for _, c := range g.clients {
		c.Close()
	}
}

func withAdvice(err error) error {
	if errors.Is(err, client.ErrNoController) {
		return fmt.Errorf("%w; run cellactor up", err)
	}
	return err
}

func newEnv(globals *Globals) *cobra.Command {
	return &cobra.Command{
		Use:   "env",
		Short: "Print shell lines that point the nats CLI at the controller",
		Long:  "Print shell lines that export NATS_URL and NATS_NKEY, and with TLS NATS_CA, for the controller of the data directory.",
		Example: `  eval "$(cellactor env)"
  nats sub 'cell.state.pod.>'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, config, err := globals.dial(cmd.Context(), func() (client.Config, error) { return locate.InDataDir(globals.dataDir) })
			if err != nil && config.URL == "" {
				return err
			}
			if err != nil {
				warn(cmd.ErrOrStderr(), "%v", withAdvice(err))
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), exports(config))
			return err
		},
	}
}

// exports gives the shell lines for what the config has.
func exports(config client.Config) (lines string) {
	for _, variable := range [][2]string{{locate.EnvURL, config.URL}, {locate.EnvKey, config.SeedFile}, {locate.EnvCA, config.CAFile}} {
		if variable[1] != "" {
			lines += "export " + variable[0] + "=" + shellQuote(variable[1]) + "\n"
		}
	}
	return lines
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
