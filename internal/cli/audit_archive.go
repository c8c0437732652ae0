package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/archive"
	"github.com/cellactor/cellactor/internal/backoff"
)

const jobPoll = 100 * time.Millisecond

func newAuditArchive(globals *Globals) *cobra.Command {
	var trustAbsent bool
	cmd := &cobra.Command{
		Use:   "archive",
		Short: "Move closed history to a compressed file, and free its space",
		Long: `Write every commit since the last archive to a compressed file, and read it back. Only
then does the controller record the file, and drop from the stream the history of deleted
pods, Secrets and ConfigMaps, terminated cells and closed launches.

Keep the files: the other commands read them, and they are the only copy. If this is
interrupted, nothing is lost; run it again.`,
		Example: `  cellactor audit archive
  cellactor audit archive --archives /mnt/audit`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			history, err := globals.read(cmd, nil)
			if err != nil {
				return err
			}
			history.joined.Absent = func(_ archive.Entry, err error) error {
				if trustAbsent {
					return nil
				}
				return fmt.Errorf("%w, and --trust-absent says that it is safe elsewhere", err)
			}
			history.progress.Set("checking the earlier archives")
			last, err := history.joined.Check(cmd.Context())
			if history.progress.Clear(); err != nil {
				return fmt.Errorf("no space is freed, since the stream may have the only good copy: %w", err)
			}
			written, err := archive.Write(history.joined.Dir, last, history.Records(cmd.Context(), client.LogOptions{After: last.Seq}))
			if err != nil {
				return fmt.Errorf("write an archive in %s: %w", history.joined.Dir, err)
			}
			if written.File == "" {
				cmd.PrintErrln("the log is empty, so there is nothing to archive")
				return nil
			}
			path := filepath.Join(history.joined.Dir, written.File)
			done, begun, err := free(cmd, history, commands.Archive(written))
			if !begun && commands.CodeOf(err) == commands.Conflict { // The log does not name it, and has all that it has.
				return errors.Join(err, os.Remove(path))
			}
			if err != nil {
				return err
			}
			cmd.PrintErrf("archived commits %d to %d; the stream has dropped %s, and went from %s to %s\n",
				written.From, written.Through, Count(done.Dropped, "commit"), byteSize(done.BytesBefore), byteSize(done.BytesAfter))
			_, err = fmt.Fprintln(cmd.OutOrStdout(), path)
			return err
		},
	}
	cmd.Flags().BoolVar(&trustAbsent, "trust-absent", false, "go on without an earlier archive that is kept elsewhere")
	return cmd
}

func free(cmd *cobra.Command, history *reading, written commands.Archive) (job commands.Archiving, begun bool, err error) {
	defer history.progress.Clear()
	for {
		job, err = history.client.RecordArchive(cmd.Context(), written)
		if begun = begun || job.Closed > 0; err != nil || job.Done {
			return job, begun, err
		}
		history.progress.Set("%sfreeing the space", bar(int64(job.Freed), int64(job.Closed)))
		if !backoff.Sleep(cmd.Context(), jobPoll) {
			return job, begun, cmd.Context().Err()
		}
	}
}

func byteSize(bytes uint64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}
