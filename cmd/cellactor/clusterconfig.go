package main

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/internal/control/natsserver/clusterconfig"
	"github.com/cellactor/cellactor/internal/frontend/cli"
)

func newClusterConfig(globals *cli.Globals) *cobra.Command {
	var options clusterconfig.Options
	var storeSize string
	cmd := &cobra.Command{
		Use:   "cluster-config [--servers HOST,HOST,HOST] [--out DIR]",
		Short: "Write what three NATS servers and their controllers need",
		Long: `Write what three stock NATS servers and their controllers need: a directory nats-N for
each server, and a data directory "controller" to copy to each controller's machine.

The keys are those of the data directory, which gets any that it lacks. So a second run
gives files that fit the first's, as for a server that is to be replaced.`,
		Example: `  cellactor cluster-config --servers 10.0.0.1,10.0.0.2,10.0.0.3 --out cluster --install-dir /etc/nats --store-dir /var/lib/nats
  cellactor cluster-config --servers 127.0.0.1:4222,127.0.0.1:4223,127.0.0.1:4224 --out cluster`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if storeSize != "" {
				size, err := resource.ParseQuantity(storeSize)
				options.StoreBytes = size.Value()
				if err != nil || options.StoreBytes < leastStore {
					return fmt.Errorf("--store-size is an amount of at least 256Mi, such as 100Gi, not %q", storeSize)
				}
			}
			dir, known, err := locateLog(globals, "")
			if err != nil {
				return err
			}
			options.Dir = dir
			options.Servers = cmp.Or(options.Servers, known, trialServers)
			url, err := clusterconfig.Write(options)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(),
				"wrote %s, all of which is secret\non each server: nats-server -c %s\non each controller: cellactor up --data-dir %s --nats %s\n",
				options.Out, filepath.Join(cmp.Or(options.InstallDir, filepath.Join(options.Out, "nats-N")), "nats.conf"),
				filepath.Join(options.Out, "controller"), url)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Servers, "servers", "",
		"each as HOST or HOST:PORT; its routes take the port that is 2000 higher (default the data directory's cluster, else "+trialServers+")")
	flags.StringVarP(&options.Out, "out", "o", "cellactor-cluster", "the directory to write, which must be absent or empty")
	flags.StringVar(&options.InstallDir, "install-dir", "", "where a server's files will be on its machine (default where they are written)")
	flags.StringVar(&options.StoreDir, "store-dir", "", "where a server keeps its streams (default store, beside its files)")
	flags.StringVar(&storeSize, "store-size", "", "the most that a server stores, such as 100Gi (default three quarters of its free disk)")
	return cmd
}

const (
	leastStore   = 256 << 20
	trialServers = "127.0.0.1:4222,127.0.0.1:4223,127.0.0.1:4224"
)
