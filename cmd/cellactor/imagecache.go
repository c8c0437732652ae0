package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/cellactor/cellactor/internal/agent/podruntime/image"
	"github.com/cellactor/cellactor/internal/frontend/cli"
	"github.com/cellactor/cellactor/internal/provider/local"
)

func newImageList(globals *cli.Globals) *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the loaded and the cached images",
		Long: `List the controller's loaded images and, on its machine, those in the cache, the longest
unused first. A size includes layers that other images share. For an image that only
the cache has, it counts them both packed and unpacked.`,
		Example: "  cellactor image ls\n  cellactor image ls -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if format != "" && format != "json" {
				return fmt.Errorf("--output takes only json, and got %q", format)
			}
			places, err := findImagePlaces(cmd, globals)
			if err != nil {
				return err
			}
			images, err := places.list(cmd.Context())
			if err != nil {
				return err
			}
			if format == "" {
				return printImages(cmd.OutOrStdout(), images)
			}
			return json.NewEncoder(cmd.OutOrStdout()).Encode(map[string][]image.Entry{"items": append([]image.Entry{}, images...)})
		},
	}
	cmd.Flags().StringVarP(&format, "output", "o", "", "json, in place of a table")
	return cmd
}

func printImages(out io.Writer, images []image.Entry) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tID\tSOURCE\tSIZE\tLAST USED")
	for _, e := range images {
		source, untagged := "pulled", e.ID
		switch {
		case e.Lost:
			source = "lost; load it again"
		case e.LoadedBy != "":
			source = fmt.Sprintf("loaded by %s for %s", e.LoadedBy, e.Architecture)
		case e.Loaded:
			source, untagged = "loaded", "<none>"
		case !strings.Contains(e.ID, "@"):
			source, untagged = "fetched", "<none>"
		}
		used := duration.HumanDuration(time.Since(e.LastUsed)) + " ago"
		if e.InUse {
			used = "in use"
		} else if e.LastUsed.IsZero() {
			used = "-"
		}
		name := cmp.Or(strings.Join(e.Names, ","), untagged)
		fmt.Fprintf(table, "%s\t%.*s\t%s\t%.1fMi\t%s\n", name, image.ShortIDLength, e.Digest(), source, float64(e.Bytes)/(1<<20), used)
	}
	return table.Flush()
}

func newImageRemove(globals *cli.Globals) *cobra.Command {
	return &cobra.Command{
		Use:     "rm NAME|ID...",
		Aliases: []string{"remove"},
		Short:   "Remove loaded or cached images",
		Long: `Remove loaded or cached images. An image that a pod is using is refused. If an image
has several tags, a tag removes only that tag, and the ID removes them all.`,
		Example: "  cellactor image rm app:1",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			places, err := findImagePlaces(cmd, globals)
			if err != nil {
				return err
			}
			agent, err := local.Command()
			if err != nil {
				return err
			}
			var failures []error
			for _, name := range names {
				if err := places.remove(cmd.Context(), name); err != nil {
					failures = append(failures, err)
				} else {
					fmt.Fprintln(cmd.OutOrStdout(), "Removed image:", name)
				}
			}
			if len(failures) < len(names) && places.dir != "" {
				failures = append(failures, local.SweepImages(cmd.Context(), places.dir.Images(), agent))
			}
			return errors.Join(failures...)
		},
	}
}
