package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/control/filestore/s3store"
	"github.com/cellactor/cellactor/internal/frontend/cli"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/program"
)

// upFlags are shared with doctor, which checks what up would do with them.
type upFlags struct {
	config, provider, listen string
	// servers are the cluster's, and empty for the embedded one.
	servers string
}

func (f *upFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.config, "config", "", "a configuration file, in YAML")
	var names []string
	for _, driver := range drivers() {
		names = append(names, strings.TrimSuffix(driver.Name+" ("+driver.Help+")", " ()"))
	}
	cmd.Flags().StringVar(&f.provider, "provider", "", "where cells come from: "+strings.Join(names, ", "))
	cmd.Flags().StringVar(&f.listen, "listen", "", "the address of the NATS server, which requires TLS beyond loopback; "+
		"port 0 takes a free one (default "+defaultListen+", and with a cloud the port of its controllerURL on every address)")
}

const defaultListen = "127.0.0.1:4222"

func (f *upFlags) address(settings config.Config) string {
	public, err := url.Parse(settings.PublicURL())
	switch {
	case f.listen != "" || settings.Driver().PublicURL == nil || err != nil:
		return cmp.Or(f.listen, defaultListen)
	case net.ParseIP(public.Hostname()).IsLoopback():
		return public.Host
	}
	return "0.0.0.0:" + public.Port()
}

func (f *upFlags) settings() (config.Config, error) {
	settings := config.Default(drivers()...)
	settings.Servers = f.servers
	if f.config != "" {
		var err error
		if settings, err = config.Load(settings, f.config); err != nil {
			return settings, err
		}
	}
	settings.Provider = cmp.Or(f.provider, settings.Provider)
	switch {
	case f.servers == "":
	case f.listen != "":
		return settings, errors.New("--listen is for the embedded server, and this controller uses a NATS cluster")
	case settings.TLS != config.TLS{}:
		return settings, errors.New("tls: is for the embedded server, and this controller uses a NATS cluster")
	}
	return settings, settings.Check()
}

func newUp(globals *cli.Globals) *cobra.Command {
	var flags upFlags
	options := controller.Options{OpenBucket: s3store.Open}
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run the controller and its NATS server, in the foreground",
		Long: `Run the controller and its NATS server, in the foreground.

Stopping it leaves the cells and their pods running, and the next up takes them
over. To end them, run down.

With --nats it uses a cluster that cluster-config has described, and stands by for as
long as another controller is active there.`,
		Example: `  cellactor up
  cellactor up --config cellactor.yaml --listen 127.0.0.1:4300
  cellactor up --data-dir cluster/controller --nats tls://10.0.0.1,tls://10.0.0.2,tls://10.0.0.3`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Dir, flags.servers, err = locateLog(globals, flags.servers); err != nil {
				return err
			}
			if options.Config, err = flags.settings(); err != nil {
				return err
			}
			options.Listen, options.NATS, options.Log = flags.address(options.Config), flags.servers, program.Logger(slog.LevelInfo)
			return up(cmd, options)
		},
	}
	flags.register(cmd)
	addServersFlag(cmd, &flags.servers)
	cmd.Flags().BoolVar(&options.AcceptDamage, "accept-damage", false,
		"if the log has lost commits, go on with what is left, paused until resume")
	cmd.Flags().StringVar(&options.MetricsListen, "metrics-listen", "",
		"serve /metrics, /healthz and /readyz at this address, such as 127.0.0.1:9464, with no authentication")
	return cmd
}

func addServersFlag(cmd *cobra.Command, servers *string) {
	cmd.Flags().StringVar(servers, "nats", "",
		"the servers of a NATS cluster, with commas (default the data directory's cluster, else the embedded server)")
}

// locateLog gives the data directory, and the servers of the flag, else those that the directory has used, else none.
func locateLog(globals *cli.Globals, flag string) (dir datadir.Dir, servers string, err error) {
	if dir, err = globals.DataDir(); err != nil {
		return dir, "", err
	}
	known, err := dir.Cluster()
	if flag == "" || err != nil {
		return dir, known, err
	}
	if servers, err = agentrpc.ControllerURL(flag); err != nil {
		return dir, "", fmt.Errorf("--nats: %w", err)
	}
	// One server stands for its cluster, which must be reached when that server is lost.
	if slices.Contains(strings.Split(known, ","), servers) {
		return dir, known, nil
	}
	return dir, servers, nil
}

func up(cmd *cobra.Command, options controller.Options) error {
	log := options.Log
	for _, field := range options.Config.Ineffective() {
		log.Warn(fmt.Sprintf("%s has no effect with the provider %s", field, options.Config.Provider))
	}
	if check := options.Config.Driver().Preflight; check != nil {
		if err := preflight(check(options.ProviderEnv()), log); err != nil {
			return err
		}
	}
	for {
		switch err := serve(cmd.Context(), options); {
		case err == nil || options.NATS == "":
			return err
		case cmd.Context().Err() != nil || errors.Is(err, controller.ErrDown):
			log.Info("stopped, while standing by")
			return nil //nolint:nilerr // That is how a standby ends.
		case errors.Is(err, errDeposed):
			log.Warn(err.Error())
		case controller.IsRetryable(err):
			log.Warn("waiting for the NATS cluster", "error", err)
			time.Sleep(time.Second)
		default:
			return err
		}
	}
}

var errDeposed = errors.New("another controller has taken over")

// serve runs one controller, from its start to its stop.
func serve(ctx context.Context, options controller.Options) error {
	log := options.Log
	c, err := controller.Start(ctx, options)
	if err != nil {
		return err
	}
	defer c.Stop()
	if c.Paused() {
		log.Warn("the log has been restored, so nothing is started or ended until cellactor resume")
	}
	log.Info("ready", "url", c.URL(), "provider", options.Config.Provider, "dataDir", string(options.Dir),
		"cells", c.Cells(), "metrics", c.MetricsURL())
	select {
	case <-ctx.Done():
	case <-c.Drained():
	case <-c.Deposed():
		return errDeposed
	}
	c.Stop()
	if cells := c.LastingCells(); cells > 0 {
		log.Info(fmt.Sprintf("stopped, leaving %s running; up takes them over, and down ends them", cli.Count(cells, "cell")), "cells", cells)
	} else {
		log.Info("stopped, leaving 0 cells running", "cells", 0)
	}
	return nil
}

// preflight warns of each problem, and gives the fatal ones.
func preflight(checks []provider.Check, log *slog.Logger) error {
	var fatal []error
	for _, check := range checks {
		switch {
		case check.Problem == "":
		case check.Fatal:
			fatal = append(fatal, fmt.Errorf("%s: %s; %s", check.Name, check.Problem, check.Fix))
		default:
			log.Warn(check.Problem, "fix", check.Fix)
		}
	}
	return errors.Join(fatal...)
}
