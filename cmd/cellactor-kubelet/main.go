// Command cellactor-kubelet joins a Kubernetes cluster as a node whose pods run on cells.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/cellactor/cellactor/internal/frontend/virtualkubelet"
	"github.com/cellactor/cellactor/internal/system/program"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	interrupted := ctx.Err() != nil
	stop()
	code := 0
	if err != nil && !interrupted {
		fmt.Fprintln(program.Stderr(), "error:", err)
		code = 1
	}
	program.FlushLog()
	os.Exit(code)
}

func newCommand() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "cellactor-kubelet",
		Short: "Join a Kubernetes cluster as a node whose pods run on cells",
		Long: `Join a Kubernetes cluster as a node whose pods run on cells.

It finds the controller as cellactor does: through --data-dir, else NATS_URL,
NATS_NKEY and NATS_CA, else the default data directory. It keeps no state, and
its pods run on while it is stopped.`,
		Example:       "  cellactor-kubelet --kubeconfig ~/.kube/config --node-name cellactor --listen :10250",
		Version:       program.Version(),
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := f.options()
			if err != nil {
				return err
			}
			options.Version, options.Log = program.Version(), program.Logger(slog.LevelInfo)
			klog.SetSlogLogger(options.Log)
			return virtualkubelet.Run(cmd.Context(), options)
		},
	}
	f.addTo(cmd)
	return cmd
}
