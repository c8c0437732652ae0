package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cellactor/cellactor/internal/cell/image"
	"github.com/cellactor/cellactor/internal/cli"
)

func newImage(globals *cli.Globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "image",
		Short:   "Work with the image cache of local cells",
		Example: "  cellactor image load app.tar",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newImageLoad(globals))
	return cmd
}

func newImageLoad(globals *cli.Globals) *cobra.Command {
	var input string
	cmd := &cobra.Command{
		Use:   "load [FILE|-]",
		Short: "Add the images of a docker save archive to the cache",
		Long: `Add the images of a docker save archive to the cache that local cells share. No
controller has to be running. As on Kubernetes, a pod whose image has the tag
latest, or none, uses the cache only with imagePullPolicy: IfNotPresent or Never.`,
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
			archive, err := openArchive(input)
			if err != nil {
				return err
			}
			defer archive.Close()
			return loadImages(cmd, globals, archive)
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

func loadImages(cmd *cobra.Command, globals *cli.Globals, archive io.Reader) error {
	dir, err := globals.DataDir()
	if err != nil {
		return err
	}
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
	return err
}
