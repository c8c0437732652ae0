package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
)

// sendUpload shows the progress of an upload, and then sums it up on notes.
func sendUpload(
	cmd *cobra.Command, c *client.Client, local string, options client.UploadOptions, notes io.Writer,
) (client.Uploaded, error) {
	progress := NewProgress(cmd.ErrOrStderr())
	progress.Set("reading %s", local)
	options.OnProgress = func(p client.Progress) { progress.Set("%s: uploading %s", shareOf(p), local) }
	uploaded, err := c.Upload(cmd.Context(), local, options)
	progress.Clear()
	if err != nil {
		return uploaded, err
	}
	warnOfSpecial(cmd.ErrOrStderr(), uploaded.LeftOut)
	fmt.Fprintf(notes, "uploaded %s: %s; sent %s, and %s was stored already\n",
		printable(local), treeSize(uploaded.Tree), byteSize(uploaded.Moved), byteSize(uploaded.Known))
	return uploaded, nil
}

// fetchTree shows the progress of a download.
func fetchTree(cmd *cobra.Command, c *client.Client, name string, tree events.Tree, local string, options client.DownloadOptions) error {
	progress := NewProgress(cmd.ErrOrStderr())
	var outside []string
	options.OnOutsideLink = func(name string) { outside = append(outside, name) }
	defer func() {
		progress.Clear()
		warnOfOutsideLinks(cmd.ErrOrStderr(), outside)
	}()
	progress.Set("downloading %s", name)
	options.OnProgress = func(p client.Progress) { progress.Set("%s: downloading %s", shareOf(p), name) }
	if err := c.Download(cmd.Context(), tree, local, options); err != nil {
		return fmt.Errorf("download %s to %s: %w", name, local, oneLine{err})
	}
	return nil
}

// oneLine keeps a file's name in an error from passing for further lines of ours.
type oneLine struct{ error }

func (e oneLine) Error() string { return printable(e.error.Error()) }
func (e oneLine) Unwrap() error { return e.error }

func shareOf(p client.Progress) string {
	done := min(p.Moved+p.Known, p.Total)
	return fmt.Sprintf("%d%%, %s of %s", 100*done/max(p.Total, 1), byteSize(done), byteSize(p.Total))
}

func treeSize(tree events.Tree) string {
	if tree.Entries == 1 {
		return byteSize(tree.Size) + " in 1 entry"
	}
	return fmt.Sprintf("%s in %d entries", byteSize(tree.Size), tree.Entries)
}

func warnOfSpecial(w io.Writer, names []string) {
	warnOfLeftOut(w, "sockets, devices and named pipes", names)
}

func warnOfOutsideLinks(w io.Writer, names []string) {
	warnOfLeftOut(w, "symbolic links that could lead out of the target", names)
}

func warnOfLeftOut(w io.Writer, what string, names []string) {
	const shown = 3
	if len(names) > shown {
		names = append(names[:shown:shown], fmt.Sprintf("and %d more", len(names)-shown))
	}
	if len(names) > 0 {
		warn(w, "%s are left out: %s", what, printable(strings.Join(names, ", ")))
	}
}
