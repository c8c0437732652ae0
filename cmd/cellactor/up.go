package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/internal/cli"
	"github.com/cellactor/cellactor/internal/config"
	"github.com/cellactor/cellactor/internal/controller"
	"github.com/cellactor/cellactor/internal/program"
	"github.com/cellactor/cellactor/internal/provider/ec2"
	"github.com/cellactor/cellactor/internal/provider/fake"
	"github.com/cellactor/cellactor/internal/provider/local"
	"github.com/cellactor/cellactor/internal/wire"
)

// upFlags are shared with doctor, which checks what up would do with them.
type upFlags struct {
	config, provider, listen string
	// servers are the cluster's, and empty for the embedded one.
	servers string
}

func (f *upFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.config, "config", "", "a configuration file, in YAML")
	cmd.Flags().StringVar(&f.provider, "provider", "", "where cells come from: local (the default), ec2, none for hosts alone, or fake, which runs no containers")
	cmd.Flags().StringVar(&f.listen, "listen", "", "the address of the NATS server, which requires TLS beyond loopback; port 0 takes a free one (default "+defaultListen+", and with ec2 the port of ec2.controllerURL on every address)")
}

const (
	defaultListen = "127.0.0.1:4222"
	heapHeadroom  = 56 << 20
)

func (f *upFlags) address(settings config.Config) string {
	if public, err := url.Parse(settings.EC2.ControllerURL); f.listen == "" && settings.Provider == ec2.Name && err == nil {
		if net.ParseIP(public.Hostname()).IsLoopback() {
			return public.Host
		}
		return "0.0.0.0:" + public.Port()
	}
	return cmp.Or(f.listen, defaultListen)
}

func (f *upFlags) settings() (config.Config, error) {
	settings := config.Default()
	settings.EC2.ControllerURL = f.servers
	if f.config != "" {
		var err error
		if settings, err = config.Load(settings, f.config); err != nil {
			return settings, err
		}
	}
	if f.provider != "" {
		settings.Provider = f.provider
	}
	switch {
	case f.servers == "":
	case f.listen != "":
		return settings, errors.New("--listen is for the embedded server, and this controller uses a NATS cluster")
	case settings.TLS != config.TLS{}:
		return settings, errors.New("tls: is for the embedded server, and this controller uses a NATS cluster")
	case settings.Provider != ec2.Name && settings.EC2.ControllerURL == f.servers:
		settings.EC2.ControllerURL = ""
	}
	return settings, settings.Check()
}

func newUp(globals *cli.Globals) *cobra.Command {
	var flags upFlags
	var metricsListen string
	var acceptDamage bool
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
			if flags.servers, err = serversOf(globals, flags.servers); err != nil {
				return err
			}
			settings, err := flags.settings()
			if err != nil {
				return err
			}
			options, err := controllerOptions(globals, settings, flags.address(settings), program.Logger(slog.LevelInfo))
			if err != nil {
				return err
			}
			program.PaceCollector(heapHeadroom)
			options.MetricsListen, options.NATS, options.AcceptDamage = metricsListen, flags.servers, acceptDamage
			return up(cmd, options)
		},
	}
	flags.register(cmd)
	addServersFlag(cmd, &flags.servers)
	cmd.Flags().BoolVar(&acceptDamage, "accept-damage", false, "if the log has lost commits, go on with what is left, paused until resume")
	cmd.Flags().StringVar(&metricsListen, "metrics-listen", "", "serve /metrics, /healthz and /readyz at this address, such as 127.0.0.1:9464, with no authentication")
	return cmd
}

func addServersFlag(cmd *cobra.Command, servers *string) {
	cmd.Flags().StringVar(servers, "nats", "", "the servers of a NATS cluster, with commas (default the data directory's cluster, else the embedded server)")
}

// serversOf gives those of the flag, else those that the data directory has used, else none.
func serversOf(globals *cli.Globals, flag string) (string, error) {
	dir, err := globals.DataDir()
	if err != nil {
		return "", err
	}
	known, err := dir.Cluster()
	if flag == "" || err != nil {
		return known, err
	}
	servers, err := wire.ControllerURL(flag)
	if err != nil {
		return "", fmt.Errorf("--nats: %w", err)
	}
	// One server stands for its cluster, which must be reached when that one is lost.
	if slices.Contains(strings.Split(known, ","), servers) {
		return known, nil
	}
	return servers, nil
}

func controllerOptions(globals *cli.Globals, settings config.Config, listen string, log *slog.Logger) (controller.Options, error) {
	dir, dirErr := globals.DataDir()
	self, selfErr := os.Executable()
	return controller.Options{Dir: dir, Listen: listen, Config: settings, AgentCommand: []string{self, "agent", "--local"}, Log: log},
		errors.Join(dirErr, selfErr)
}

func up(cmd *cobra.Command, options controller.Options) error {
	log := options.Log
	for _, field := range options.Config.Ineffective() {
		log.Warn(fmt.Sprintf("%s has no effect with the provider %s", field, options.Config.Provider))
	}
	if problem := options.Unreachable(); problem != "" {
		log.Warn(problem)
	}
	switch options.Config.Provider {
	case fake.Name:
		log.Warn("the cells are fake: they run no containers")
	case local.Name:
		if err := checkMachine(log); err != nil {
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
		case controller.MayPass(err):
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
	program.Shed()
	log.Info("ready", "url", c.URL(), "provider", options.Config.Provider, "dataDir", string(options.Dir), "cells", c.Cells(), "metrics", c.MetricsURL())
	select {
	case <-ctx.Done():
	case <-c.Drained():
	case <-c.Deposed():
		return errDeposed
	}
	c.Stop()
	if cells := c.Cells(); cells > 0 && options.Config.Provider != fake.Name {
		log.Info(fmt.Sprintf("stopped, leaving %s running; up takes them over, and down ends them", cli.Count(cells, "cell")), "cells", cells)
	} else {
		log.Info("stopped, leaving 0 cells running", "cells", 0)
	}
	return nil
}

func checkMachine(log *slog.Logger) error {
	var fatal []error
	for _, check := range local.Checks() {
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
