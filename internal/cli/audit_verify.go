package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/internal/audit"
	"github.com/cellactor/cellactor/internal/checkpoint"
)

func newAuditVerify(globals *Globals) *cobra.Command {
	var files, given []string
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the whole history, and print a checkpoint",
		Long: `Replay the whole history, archives included, and check that no commit is missing, changed
or out of order, and that every invariant holds. It names the first bad commit.

It prints a checkpoint: a sequence and a digest of everything up to it. Keep that where
the controller cannot write. Given back later, it proves that this history is unchanged.`,
		Example: `  cellactor audit verify
  cellactor audit verify --checkpoint "$(cat checkpoint)"
  cellactor audit verify --file log.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var checkpoints []checkpoint.Checkpoint
			for _, text := range given {
				earlier, err := checkpoint.Parse(text)
				if err != nil {
					return usageError(cmd, "--checkpoint: %v", err)
				}
				checkpoints = append(checkpoints, earlier)
			}
			history, err := globals.read(cmd, files)
			if err != nil {
				return err
			}
			recorded, err := history.archiveEnds(cmd)
			if err != nil {
				return err
			}
			end, err := audit.Verify(cmd.Context(), history, append(recorded, checkpoints...))
			if err != nil {
				return err
			}
			cmd.PrintErrf("verified %s: none is missing, changed or out of order, and every invariant holds\n", Count(end.Seq, "commit"))
			for _, earlier := range checkpoints {
				cmd.PrintErrf("the history up to commit %d is what it was at the checkpoint\n", earlier.Seq)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), end)
			return err
		},
	}
	addFileFlag(cmd, &files)
	cmd.Flags().StringArrayVar(&given, "checkpoint", nil, "one that an earlier verify printed; several narrow down where a change is")
	return cmd
}

// archiveEnds gives the checkpoints that the log has of its own archives.
func (r *reading) archiveEnds(cmd *cobra.Command) (ends []checkpoint.Checkpoint, err error) {
	if r.files != nil {
		return nil, nil
	}
	archives, err := r.joined.Archives(cmd.Context())
	if err != nil {
		return nil, err
	}
	for _, entry := range archives {
		end, err := checkpoint.EndOf(entry.ArchiveWritten)
		if err != nil {
			return nil, err
		}
		ends = append(ends, end)
	}
	return ends, nil
}
