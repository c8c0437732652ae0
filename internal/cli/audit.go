package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history"
)

const (
	formatJSONLines = "jsonl"
	logTimeLayout   = "2006-01-02T15:04:05.000Z"
)

func newAudit(globals *Globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Read the event log",
		Example: "  cellactor audit log",
		RunE:    needSubcommand,
	}
	cmd.AddCommand(newAuditLog(globals))
	return cmd
}

func newAuditLog(globals *Globals) *cobra.Command {
	var options client.LogOptions
	var namespace, format string
	cmd := &cobra.Command{
		Use:   "log [pod/NAME | node/NAME]",
		Short: "Print everything that has happened, in order",
		Long:  "Print the log from its start: for each event its commit's sequence, the time, the entity, what happened, and who asked or decided.",
		Example: `  cellactor audit log
  cellactor audit log pod/web -f
  cellactor audit log -o jsonl | jq .by`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if format != "" && format != formatJSONLines {
				return usageError(cmd, "--output is jsonl, not %q", format)
			}
			if len(args) > 0 || namespace != "" {
				t := target{namespaceFlag: namespace}
				if len(args) > 0 {
					if err := t.parse(cmd, args); err != nil {
						return err
					}
				}
				if len(t.names) != 1 {
					return usageError(cmd, "name one pod or node, or leave out the type and --namespace")
				}
				options.Entity = events.Key{Kind: t.kind, Namespace: t.namespace(), Name: t.names[0]}
			}
			c, err := globals.connectToFollow(cmd)
			if err != nil {
				return err
			}
			for commit, err := range c.Log(cmd.Context(), options) {
				if err == nil {
					err = printCommit(cmd.OutOrStdout(), format, commit)
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
	}
	addNamespaceFlag(cmd, &namespace)
	cmd.Flags().StringVarP(&format, "output", "o", "", "jsonl prints each commit as stored, with its seq")
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "go on to print new commits")
	return cmd
}

func printCommit(w io.Writer, format string, commit events.Commit) error {
	if format == formatJSONLines {
		return json.NewEncoder(w).Encode(commit)
	}
	var text strings.Builder
	for _, event := range commit.Events {
		line := fmt.Sprintf("%6d  %s  %s  %s  [%s]", commit.Seq, commit.Time.UTC().Format(logTimeLayout), commit.Key(), history.Sentence(event), commit.By)
		text.WriteString(printable(line) + "\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}
