package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/internal/cli"
	"github.com/cellactor/cellactor/internal/config"
	"github.com/cellactor/cellactor/internal/controller"
	"github.com/cellactor/cellactor/internal/program"
	"github.com/cellactor/cellactor/internal/provider/ec2"
	"github.com/cellactor/cellactor/internal/provider/fake"
	"github.com/cellactor/cellactor/internal/provider/local"
)

// upFlags are shared with doctor, which checks what up would do with them.
type upFlags struct{ config, provider, listen string }

func (f *upFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.config, "config", "", "a configuration file, in YAML")
	cmd.Flags().StringVar(&f.provider, "provider", "", "where cells come from: local (the default), ec2, none for hosts alone, or fake, which runs no containers")
	cmd.Flags().StringVar(&f.listen, "listen", "", "the address of the NATS server, which requires TLS beyond loopback; port 0 takes a free one (default "+defaultListen+", and with ec2 the port of ec2.controllerURL on every address)")
}

const defaultListen = "127.0.0.1:4222"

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
	if f.config != "" {
		var err error
		if settings, err = config.Load(f.config); err != nil {
			return settings, err
		}
	}
	if f.provider != "" {
		settings.Provider = f.provider
	}
	return settings, settings.Check()
}

func newUp(globals *cli.Globals) *cobra.Command {
	var flags upFlags
	var metricsListen string
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run the controller and its NATS server, in the foreground",
		Long: `Run the controller and its NATS server, in the foreground.

Stopping it leaves the cells and their pods running, and the next up takes them
over. To end them, run down.`,
		Example: `  cellactor up
  cellactor up --config cellactor.yaml --listen 127.0.0.1:4300`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := flags.settings()
			if err != nil {
				return err
			}
			options, err := controllerOptions(globals, settings, flags.address(settings), program.Logger(slog.LevelInfo))
			if err != nil {
				return err
			}
			options.MetricsListen = metricsListen
			return up(cmd, options)
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&metricsListen, "metrics-listen", "", "serve /metrics, /healthz and /readyz at this address, such as 127.0.0.1:9464, with no authentication")
	return cmd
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
		log.Warn("the cells are fake: they run no containers, and end with this process")
	case local.Name:
		if err := checkMachine(log); err != nil {
			return err
		}
	}
	c, err := controller.Start(cmd.Context(), options)
	if err != nil {
		return err
	}
	if c.Paused() {
		log.Warn("the log has been restored, so nothing is started or ended until cellactor resume")
	}
	log.Info("ready", "url", c.URL(), "provider", options.Config.Provider, "dataDir", string(options.Dir), "cells", c.Cells(), "metrics", c.MetricsURL())
	select {
	case <-cmd.Context().Done():
	case <-c.Drained():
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
