package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
)

const jobPoll = 100 * time.Millisecond

func newAuditArchive(globals *Globals) *cobra.Command {
	var trustAbsent bool
	cmd := &cobra.Command{
		Use:   "archive",
		Short: "Move closed history to a compressed archive, and free its space",
		Long: `Have the controller write every commit since the last archive to a compressed one, and
read it back. Only then does it drop from the stream the history of deleted pods, Secrets
and ConfigMaps, terminated cells and closed launches. The controller does this by itself
before the log fills.

The controller keeps the archives, every command reads them from there, and each backup
has them. With --archives, that directory also gets a copy of each archive that it lacks.
If this is interrupted, nothing is lost; run it again.`,
		Example: `  cellactor audit archive
  cellactor audit archive --archives /mnt/audit`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			history, err := globals.read(cmd, nil)
			if err != nil {
				return err
			}
			if history.last == 0 {
				cmd.PrintErrln("the log is empty, so there is nothing to archive")
				return nil
			}
			spans, err := archiveLog(cmd, history, trustAbsent)
			if err != nil {
				return err
			}
			newest := spans[len(spans)-1].File
			if dir := cmp.Or(globals.archives, os.Getenv(envArchives)); dir != "" {
				if err := copyArchives(cmd.Context(), globals, history, spans, dir); err != nil {
					return fmt.Errorf("the log is archived, but %s has no copy: %w", dir, err)
				}
				newest = filepath.Join(dir, newest)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), newest)
			return err
		},
	}
	cmd.Flags().BoolVar(&trustAbsent, "trust-absent", false, "go on without an earlier archive that is kept elsewhere")
	return cmd
}

// archiveLog has the controller write an archive, and gives all archives, the new one included.
func archiveLog(cmd *cobra.Command, history *reading, trustAbsent bool) ([]codec.Span, error) {
	history.joined.Absent = func(_ archive.Entry, err error) error {
		if trustAbsent {
			return nil
		}
		return fmt.Errorf("%w, and --trust-absent says that it is safe elsewhere", err)
	}
	history.progress.Set("checking the earlier archives")
	before, err := history.joined.Check(cmd.Context())
	history.progress.Clear()
	if err != nil {
		return nil, fmt.Errorf("no space is freed, since the stream may have the only good copy: %w", err)
	}
	done, err := awaitArchive(cmd.Context(), history, commands.Archive{Through: history.last, TrustAbsent: true})
	if err != nil {
		return nil, err
	}
	cmd.PrintErrf("archived commits %d to %d; the stream has dropped %s, and went from %s to %s\n",
		min(before.Seq+1, history.last), history.last, Count(done.Dropped, "commit"), byteSize(done.BytesBefore), byteSize(done.BytesAfter))
	return history.joined.Spans(cmd.Context())
}

func awaitArchive(ctx context.Context, history *reading, request commands.Archive) (commands.Archiving, error) {
	defer history.progress.Clear()
	for {
		job, err := history.client.RecordArchive(ctx, request)
		if err != nil || job.Done {
			return job, err
		}
		if job.Closed == 0 {
			history.progress.Set("writing the archive")
		} else {
			history.progress.Set("%sfreeing the space", bar(int64(job.Freed), int64(job.Closed)))
		}
		if !backoff.Sleep(ctx, jobPoll) {
			return job, ctx.Err()
		}
	}
}

// copyArchives skips the archives that the controller does not have, which Check has already dealt with.
func copyArchives(ctx context.Context, globals *Globals, history *reading, spans []codec.Span, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, span := range spans {
		path := filepath.Join(dir, filepath.Base(span.File))
		if _, err := os.Lstat(path); err == nil {
			continue
		}
		err := globals.createFile(path, func(file io.Writer) error { return archive.Download(ctx, history.client, span, file) })
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s: %w", span.File, err)
		}
	}
	return nil
}
