package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
)

func newAuditVerify(globals *Globals) *cobra.Command {
	var files, given []string
	var stored bool
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the whole history, and print a checkpoint",
		Long: `Replay the whole history, archives included, and check that no commit is missing, changed
or out of order, and that every invariant holds. It names the first bad commit.

It prints a checkpoint: a sequence and a digest of everything up to it. Keep that where
the controller cannot write. Given back later, it proves that this history is unchanged.`,
		Example: `  cellactor audit verify
  cellactor audit verify --checkpoint "$(cat checkpoint)"
  cellactor audit verify --files
  cellactor audit verify --file log.jsonl
  cellactor audit verify --file archives/*.zst`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && len(files) == 0 {
				return usageError(cmd, "a file is named with --file")
			}
			var checkpoints []checkpoint.Checkpoint
			for _, text := range given {
				earlier, err := checkpoint.Parse(text)
				if err != nil {
					return usageError(cmd, "--checkpoint: %v", err)
				}
				checkpoints = append(checkpoints, earlier)
			}
			history, err := globals.read(cmd, append(files, args...))
			if err != nil {
				return err
			}
			end, err := history.verify(cmd.Context(), checkpoints)
			if err != nil {
				return err
			}
			cmd.PrintErrf("verified %s: none is missing, changed or out of order, and every invariant holds\n", Count(end.Seq, "commit"))
			for _, earlier := range checkpoints {
				cmd.PrintErrf("the history up to commit %d is what it was at the checkpoint\n", earlier.Seq)
			}
			if stored {
				if err := history.verifyTrees(cmd); err != nil {
					return err
				}
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), end)
			return err
		},
	}
	addFileFlag(cmd, &files)
	cmd.Flags().StringArrayVar(&given, "checkpoint", nil, "one that an earlier verify printed; several narrow down where a change is")
	cmd.Flags().BoolVar(&stored, "files", false, "also read every upload, artifact and cache that is still stored, and check its digest")
	cmd.MarkFlagsMutuallyExclusive("file", "files")
	return cmd
}

func (r *reading) verify(ctx context.Context, earlier []checkpoint.Checkpoint) (checkpoint.Checkpoint, error) {
	if r.files != nil {
		return audit.Verify(ctx, r, earlier)
	}
	archives, err := r.joined.Archives(ctx)
	if err != nil {
		return checkpoint.Checkpoint{}, err
	}
	return audit.Log{History: r, Stream: r.client, Archives: archives, Last: r.last}.Verify(ctx, earlier)
}
