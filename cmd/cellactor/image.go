package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/image"
	"github.com/cellactor/cellactor/internal/frontend/cli"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

func newImage(globals *cli.Globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "image",
		Short: "Load, list and remove images",
		Long: `Load, list and remove images. A controller keeps loaded images for all of its nodes.
If none runs for the data directory, these commands work on that directory's cache.
For one host alone, run them there with the agent's directory as --data-dir.`,
		Example: "  cellactor image load app.tar\n  cellactor image ls",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newImageLoad(globals), newImageList(globals), newImageRemove(globals))
	return cmd
}

func newImageLoad(globals *cli.Globals) *cobra.Command {
	var input string
	cmd := &cobra.Command{
		Use:   "load [FILE|-]",
		Short: "Load the images of a docker save or OCI archive",
		Long: `Send the images of a docker save or OCI archive to the controller. Any node then
uses them in place of a registry's, whatever the pull policy.

With no controller running, they go to the data directory's own cache. There, an image
with the tag latest, or none, is used only with imagePullPolicy: IfNotPresent or Never.`,
		Example: `  cellactor image load app.tar
  docker save app:1 | cellactor image load`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if input != "" {
					return errors.New("name the archive once, with or without --input")
				}
				input = args[0]
			}
			places, err := findImagePlaces(cmd, globals)
			if err != nil {
				return err
			}
			file, err := openArchive(input)
			if err != nil {
				return err
			}
			defer file.Close()
			archive := cli.Interruptible(cmd.Context(), file)
			if places.controller != nil {
				return sendImages(cmd, places.controller, archive)
			}
			return loadImages(cmd, places.dir, archive)
		},
	}
	cmd.Flags().StringVarP(&input, "input", "i", "", "the archive, as docker load takes it")
	return cmd
}

func openArchive(path string) (*os.File, error) {
	switch {
	case path != "" && path != "-":
		return os.Open(path)
	case term.IsTerminal(int(os.Stdin.Fd())):
		return nil, errors.New("name an archive, or pipe one in from docker save")
	}
	return os.Stdin, nil
}

func loadImages(cmd *cobra.Command, dir datadir.Dir, archive io.Reader) error {
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return err
	}
	progress := cli.NewProgress(cmd.ErrOrStderr())
	progress.Set("loading images")
	names, err := image.Load(cmd.Context(), dir.Images(), archive)
	progress.Clear()
	for _, name := range names {
		fmt.Fprintln(cmd.OutOrStdout(), "Loaded image:", name)
	}
	if len(names) > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "No controller runs for %s, so only the pods that use its cache get this.\n", dir)
	}
	return err
}

func sendImages(cmd *cobra.Command, controller *client.Client, archive io.Reader) error {
	progress := cli.NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	progress.Set("reading the archive")
	var mu sync.Mutex
	var sent, known int64
	store := controller.FileStore("")
	store.OnProgress = func(moved, had int64) {
		mu.Lock()
		defer mu.Unlock()
		sent, known = sent+moved, known+had
		progress.Set("loading images: %d MiB sent, %d MiB there already", sent>>20, known>>20)
	}
	return image.Send(cmd.Context(), store, archive, func(name string, loaded events.LoadedImage) error {
		if _, err := controller.RecordImage(cmd.Context(), loaded, client.WriteOptions{}); err != nil {
			return err
		}
		progress.Clear()
		fmt.Fprintln(cmd.OutOrStdout(), "Loaded image:", name)
		return nil
	})
}
