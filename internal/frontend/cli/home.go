package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/system/locate"
)

// whoAmI gives the zero user for the key of a data directory, which is never confined.
func (g *Globals) whoAmI(cmd *cobra.Command) (events.User, error) {
	if g.dataDir != "" || os.Getenv(locate.EnvKey) == "" {
		return events.User{}, nil
	}
	c, err := g.Connect(cmd.Context())
	if err != nil {
		g.waited = errors.Is(err, client.ErrNoController)
		return events.User{}, err
	}
	defer c.Close()
	user, err := c.WhoAmI(cmd.Context())
	if err != nil {
		return events.User{}, err
	}
	return *user, nil
}

// useHome makes --namespace default to the user's namespace, if the user is confined to exactly one.
func (g *Globals) useHome(cmd *cobra.Command, _ []string) error {
	flags := cmd.Flags()
	namespace, dryRun := flags.Lookup("namespace"), flags.Lookup("dry-run")
	offline := flags.Changed("file") || dryRun != nil && dryRun.Value.String() == "client"
	if namespace == nil || namespace.Value.Type() != "string" || namespace.Changed || flags.Changed("all-namespaces") || offline {
		return nil
	}
	user, _ := g.whoAmI(cmd) // If there is no answer, the command itself says what is wrong.
	return namespace.Value.Set(access.Home(user))
}
