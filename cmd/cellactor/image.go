package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cellactor/cellactor/internal/agent/podruntime/image"
	"github.com/cellactor/cellactor/internal/frontend/cli"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/locate"
)

func newImage(globals *cli.Globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "image",
		Short: "Work with the image cache of local cells",
		Long: `Work with the image cache of local cells. These commands work on the files of the
data directory, so they run on the controller's machine. On a host, pass the agent's
directory as --data-dir.`,
		Example: "  cellactor image load app.tar\n  cellactor image ls",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newImageLoad(globals), newImageList(globals), newImageRemove(globals))
	return cmd
}

// cacheOwner gives the data directory of the controller that the other commands would
// talk to. It fails for a controller whose files are out of reach.
func cacheOwner(cmd *cobra.Command, globals *cli.Globals) (datadir.Dir, error) {
	dir, err := globals.DataDir()
	url, key := os.Getenv(locate.EnvURL), os.Getenv(locate.EnvKey)
	if url == "" || cmd.Flag("data-dir").Value.String() != "" {
		return dir, err
	}
	// After cellactor env, the key lies in the data directory.
	for _, dir := range []datadir.Dir{datadir.Dir(filepath.Dir(filepath.Dir(key))), dir} {
		served, err := locate.InDataDir(string(dir))
		if err == nil && served.URL == url && (key == dir.AdminKey() || dir.InUse()) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s names the controller at %s, whose image cache is not in %s; "+
		"run this on the controller's machine with its --data-dir, or push the image to a registry", locate.EnvURL, url, dir)
}

func newImageLoad(globals *cli.Globals) *cobra.Command {
	var input string
	cmd := &cobra.Command{
		Use:   "load [FILE|-]",
		Short: "Add the images of a docker save or OCI archive to the cache",
		Long: `Add the images of a docker save or OCI archive to the cache that local cells
share. No controller has to be running. As on Kubernetes, a pod whose image has
the tag latest, or none, uses the cache only with imagePullPolicy: IfNotPresent
or Never.`,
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
			dir, err := cacheOwner(cmd, globals)
			if err != nil {
				return err
			}
			archive, err := openArchive(input)
			if err != nil {
				return err
			}
			defer archive.Close()
			return loadImages(cmd, dir, archive)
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
	return err
}
