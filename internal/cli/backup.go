package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/backup"
	"github.com/cellactor/cellactor/internal/durable"
)

func newBackup(globals *Globals) *cobra.Command {
	var key backup.Key
	cmd := &cobra.Command{
		Use:   "backup FILE|- --key-file KEY",
		Short: "Write an encrypted backup of the log, the secrets and the keys",
		Long: `Write a backup of a running controller's log, secrets and keys, encrypted with a key of
yours. Keep the two apart. Containers' output and the log's archives are not in it.`,
		Example: `  openssl rand -hex 32 > backup.key
  cellactor backup monday.backup --key-file backup.key`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := key.Load(); err != nil {
				return err
			}
			write := func(out io.Writer) error {
				c, err := globals.Connect(cmd.Context())
				if err != nil {
					return err
				}
				return takeBackup(cmd, c, &key, out)
			}
			switch {
			case args[0] != "-":
				return createFile(args[0], write)
			case isTerminal(cmd.OutOrStdout()):
				return usageError(cmd, "a backup is not for a terminal; name a file, or redirect the output")
			}
			return write(cmd.OutOrStdout())
		},
	}
	key.AddFlag(cmd.Flags())
	return cmd
}

func takeBackup(cmd *cobra.Command, c *client.Client, key *backup.Key, out io.Writer) error {
	progress := NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	progress.Set("taking a backup")
	plain, err := c.Backup(cmd.Context())
	if err != nil {
		return err
	}
	encrypted, err := key.Encrypt(out)
	if err != nil {
		return err
	}
	size, err := io.Copy(encrypted, plain)
	if err == nil {
		err = encrypted.Close()
	}
	if progress.Clear(); err == nil {
		cmd.PrintErrf("backed up the log, the secrets and the keys: %s\n", byteSize(uint64(size)))
	}
	return err
}

// createFile makes a private file, whole or not at all, and replaces none.
func createFile(path string, write func(io.Writer) error) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s exists, and may be the only good backup; name a new file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return durable.Rename(file.Name(), path)
}

func newResume(globals *Globals) *cobra.Command {
	var options client.WriteOptions
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "Show how the world differs from a restored log, and go on",
		Long: `A controller whose log has been restored is paused: it starts and ends nothing. This shows
how the machines and their agents differ from the log, settles that as shown, and ends the pause.`,
		Example: `  cellactor resume --dry-run
  cellactor resume`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := globals.Connect(cmd.Context())
			if err != nil {
				return err
			}
			progress := NewProgress(cmd.ErrOrStderr())
			progress.Set("asking the provider and the agents")
			reply, err := c.Resume(cmd.Context(), options)
			if progress.Clear(); err != nil {
				return err
			}
			rows := [][]string{{"OBJECT", "FOUND", "ON RESUME"}}
			for _, d := range reply.Differences {
				rows = append(rows, []string{d.Object, d.Found, d.OnResume})
			}
			if len(rows) > 1 {
				err = (&table{out: cmd.OutOrStdout()}).print(rows...)
			}
			for _, warning := range reply.Warnings {
				warn(cmd.ErrOrStderr(), "%s", warning)
			}
			switch found := Count(len(reply.Differences), "difference"); {
			case options.DryRun:
				cmd.PrintErrf("found %s; the controller stays paused until cellactor resume\n", found)
			case reply.Unchanged:
				cmd.PrintErrln("the controller is not paused, so there is nothing to resume")
			default:
				cmd.PrintErrf("settled %s; the controller is running\n", found)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "only show the differences")
	return cmd
}
