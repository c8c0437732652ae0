package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/commands"
)

// printTrusted follows the differences in the answer to a resume.
func printTrusted(cmd *cobra.Command, reply commands.Reply) error {
	if len(reply.Trusted) == 0 {
		return nil
	}
	if len(reply.Differences) > 0 {
		fmt.Fprintln(cmd.OutOrStdout())
	}
	rows := [][]string{{"TRUSTED", "ACCESS", "KEY"}}
	for _, trusted := range reply.Trusted {
		rows = append(rows, []string{trusted.Object, trusted.Access, trusted.Key})
	}
	err := (&table{out: cmd.OutOrStdout()}).print(rows...)
	warn(cmd.ErrOrStderr(),
		"these keys are trusted as of the backup; if one was removed since, remove it again with cellactor user remove or delete node")
	return err
}
