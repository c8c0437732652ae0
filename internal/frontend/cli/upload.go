package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
)

const gitIgnoreUsage = "also leave out of an upload what .gitignore files name; " + client.IgnoreFile + " always applies"

func newUpload(globals *Globals) *cobra.Command {
	var options client.UploadOptions
	cmd := &cobra.Command{
		Use:   "upload NAME LOCAL",
		Short: "Store a local file or directory under a name, as an input for pods",
		Long: `Store a local file or directory under a name, in place of what had that name. Only what
the store lacks is sent. A pod gets the files through run --from-upload, or a volume:

  {name: src, csi: {driver: cellactor, volumeAttributes: {upload: NAME}}}`,
		Example: `  cellactor upload my-source . --gitignore
  cellactor run --image golang:1 --rm --from-upload my-source:/src --workdir /src -- make
  cellactor get uploads`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 || slices.Contains(args, "") {
				return usageError(cmd, "give a name, and then a local file or directory")
			}
			options.Name = strings.TrimPrefix(args[0], "upload/")
			c, err := globals.connectToFollow(cmd)
			if err != nil {
				return err
			}
			uploaded, err := sendUpload(cmd, c, args[1], options, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			verb := "configured"
			if uploaded.Created {
				verb = "created"
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "upload/%s %s\n", uploaded.Name, verb)
			return err
		},
	}
	addNamespaceFlag(cmd, &options.Namespace)
	cmd.Flags().BoolVar(&options.GitIgnore, "gitignore", false, gitIgnoreUsage)
	return cmd
}
