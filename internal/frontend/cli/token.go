package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/commands"
)

func newToken(globals *Globals) *cobra.Command {
	var request commands.Token
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make a token with which one host can join",
		Long: "Make a token with which one host can join. It holds the controller's address and certificate, " +
			"and is a secret until it has been used or has expired.",
		Example: `  cellactor token | ssh gpu-box sudo cellactor agent --token -
  cellactor token --ttl 1h --node gpu-box --url tls://controller.example:4222`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("ttl") && request.TTL.Duration == 0 { // The request would leave it out.
				return usageError(cmd, "--ttl must be above 0, and at most 24h")
			}
			c, err := globals.Connect(cmd.Context())
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), commandTimeout)
			defer cancel()
			reply, err := c.CreateToken(ctx, request)
			if err != nil {
				return err
			}
			for _, warning := range reply.Warnings {
				warn(cmd.ErrOrStderr(), "%s", warning)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), reply.Token)
			return err
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&request.TTL.Duration, "ttl", 0, "how long it is good for, up to 24h (default 15m)")
	flags.StringVar(&request.Node, "node", "", "the only node that it is good for")
	flags.StringVar(&request.URL, "url", "",
		"where the host reaches the controller, as tls://HOST:PORT (default the controller's own address)")
	return cmd
}
