package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
)

const envArchives = "CELLACTOR_ARCHIVES"

// AddArchivesFlag is for a command that calls History.
func (g *Globals) AddArchivesFlag(flags *pflag.FlagSet) {
	flags.StringVar(&g.archives, "archives", "",
		"a directory of archive files, read where the controller lacks one (default $"+envArchives+", else archives in the data directory)")
}

// History gives a controller's whole history, archives included.
func (g *Globals) History(c *client.Client) (archive.Joined, error) {
	if named := cmp.Or(g.archives, os.Getenv(envArchives)); named != "" {
		return archive.Joined{Stream: c, Remote: c, Dir: named}, nil
	}
	dir, err := g.DataDir()
	return archive.Joined{Stream: c, Remote: c, Dir: dir.Archives()}, err
}

func addFileFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVar(paths, "file", nil,
		"read this export or archive, or - for standard input, and no server; repeat it for several, in order")
}

// A reading is a history that a command goes through: files, or else the controller's.
type reading struct {
	files  *archive.Files
	joined archive.Joined
	// shortcut, if set, is read in place of joined.
	shortcut archive.Source
	client   *client.Client
	// isConfined reports whether the user may read only some namespaces. A try at more would be recorded as denied.
	isConfined func() bool
	// last is where the controller's log ended at the start.
	last     uint64
	progress *Progress
	count    uint64
	// skipped is the first sequence that was missing or out of order, and changed is the first commit that fails its crc.
	skipped, changed uint64
}

// readingGCPercent suits a small heap that a long history streams through.
const readingGCPercent = 300

func (g *Globals) read(cmd *cobra.Command, paths []string) (r *reading, err error) {
	debug.SetGCPercent(readingGCPercent)
	r = &reading{progress: NewProgress(cmd.ErrOrStderr())}
	if len(paths) > 0 {
		if g.archives != "" {
			return nil, usageError(cmd, "--archives has no effect with --file; name each archive with a --file of its own")
		}
		r.files = &archive.Files{Paths: paths, Stdin: Interruptible(cmd.Context(), cmd.InOrStdin())}
		return r, nil
	}
	r.isConfined = func() bool {
		user, _ := g.whoAmI(cmd) // Reading the log needs no controller, so silence is no error.
		return access.IsConfined(user)
	}
	if r.client, err = g.connectToFollow(cmd); err != nil {
		return nil, err
	}
	size, err := r.client.LogSize(cmd.Context())
	r.last = size.Last
	if err == nil {
		r.joined, err = g.History(r.client)
	}
	return r, err
}

// needOnly lets the reading skip the archives, if nothing from the given moment on depends on them.
func (r *reading) needOnly(ctx context.Context, from audit.Moment) (err error) {
	if r.files == nil {
		r.shortcut, err = r.joined.Since(ctx, from.Seq, from.Time)
	}
	return err
}

// Records implements archive.Source, and draws the progress bar.
func (r *reading) Records(ctx context.Context, options client.LogOptions) iter.Seq2[events.Record, error] {
	var source archive.Source = r.joined
	switch {
	case r.files != nil:
		source = r.files
	case r.shortcut != nil:
		source = r.shortcut
	}
	return func(yield func(events.Record, error) bool) {
		defer r.progress.Clear()
		for record, err := range source.Records(ctx, options) {
			r.count++
			if r.count%progressEvery == 0 && !options.Follow {
				r.draw(record.Seq)
			}
			if err == nil {
				r.note(record)
			}
			if !yield(record, err) {
				return
			}
		}
	}
}

func (r *reading) note(record events.Record) {
	if r.skipped == 0 && record.Seq != r.count {
		r.skipped = r.count
	}
	if r.changed == 0 && !events.Intact(record.Data) {
		r.changed = record.Seq
	}
}

const progressEvery = 1024

func (r *reading) draw(seq uint64) {
	done, total := int64(seq), int64(r.last)
	if r.files != nil {
		done, total = r.files.Progress()
	}
	r.progress.Set("%s%d commits", bar(done, total), r.count)
}

// bar is empty if the total is not known.
func bar(done, total int64) string {
	const width = 30
	if total <= 0 {
		return ""
	}
	done = min(done, total)
	return fmt.Sprintf("[%-*s] %3d%%  ", width, strings.Repeat("#", int(done*width/total)), done*100/total)
}

const momentForms = "a sequence, an age such as 2h or 3d, or a date and time"

// A momentFlag is a pflag.Value.
type momentFlag struct {
	audit.Moment
	text string
}

func (m *momentFlag) Set(text string) (err error) {
	m.text = text
	m.Moment, err = audit.ParseMoment(text, time.Now())
	return err
}

func (m *momentFlag) String() string { return m.text }
func (*momentFlag) Type() string     { return "moment" }
