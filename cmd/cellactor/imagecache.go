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
		Short:   "List the images in the cache",
		Long: `List the images in the cache, the longest unused first. An image's size counts its
layers both packed and unpacked, also those that other images share.`,
		Example: "  cellactor image ls\n  cellactor image ls -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if format != "" && format != "json" {
				return fmt.Errorf("--output takes only json, and got %q", format)
			}
			dir, err := cacheOwner(cmd, globals)
			if err != nil {
				return err
			}
			images, err := image.List(dir.Images())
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
		if e.Loaded {
			source, untagged = "loaded", "<none>"
		}
		used := duration.HumanDuration(time.Since(e.LastUsed)) + " ago"
		if e.InUse {
			used = "in use"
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
		Short:   "Remove images from the cache",
		Long: `Remove images from the cache. An image that a pod is using is refused. If an image
has several tags, a tag removes only that tag, and the ID removes them all.`,
		Example: "  cellactor image rm app:1",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			dir, err := cacheOwner(cmd, globals)
			if err != nil {
				return err
			}
			agent, err := local.Command()
			if err != nil {
				return err
			}
			var failures []error
			for _, name := range names {
				if err := image.Remove(cmd.Context(), dir.Images(), name); err != nil {
					failures = append(failures, err)
				} else {
					fmt.Fprintln(cmd.OutOrStdout(), "Removed image:", name)
				}
			}
			if len(failures) < len(names) {
				failures = append(failures, local.SweepImages(cmd.Context(), dir.Images(), agent))
			}
			return errors.Join(failures...)
		},
	}
}
