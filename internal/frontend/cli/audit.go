package cli

import "github.com/spf13/cobra"

func newAudit(globals *Globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Read, replay, verify, price and archive the event log",
		Example: "  cellactor audit log",
		RunE:    needSubcommand,
	}
	globals.AddArchivesFlag(cmd.PersistentFlags())
	cmd.AddCommand(newAuditLog(globals), newAuditReplay(globals), newAuditVerify(globals), newAuditCost(globals), newAuditArchive(globals))
	return cmd
}
