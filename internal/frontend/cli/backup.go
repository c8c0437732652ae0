package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/history/backup"
	"github.com/cellactor/cellactor/internal/system/disk"
	"github.com/cellactor/cellactor/internal/system/durable"
)

func newBackup(globals *Globals) *cobra.Command {
	var key backup.Key
	var trustAbsent bool
	cmd := &cobra.Command{
		Use:   "backup FILE|- --key-file KEY",
		Short: "Write an encrypted backup of the log, its archives, the secrets and the keys",
		Long: `Write a backup of a running controller's log, archives, secrets and keys, encrypted with
a key of yours. Keep the two apart. Containers' output is not in it.`,
		Example: `  openssl rand -hex 32 > backup.key
  cellactor backup monday.backup --key-file backup.key`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := key.Load(); err != nil {
				return err
			}
			var lacks []string
			write := func(out io.Writer) error {
				c, err := globals.Connect(cmd.Context())
				if err == nil {
					lacks, err = takeBackup(cmd, c, &key, out)
				}
				return err
			}
			var err error
			switch {
			case args[0] != "-":
				err = globals.createFile(args[0], write)
			case isTerminal(cmd.OutOrStdout()):
				err = usageError(cmd, "a backup is not for a terminal; name a file, or redirect the output")
			default:
				err = write(cmd.OutOrStdout())
			}
			if err != nil || len(lacks) == 0 || trustAbsent {
				return err
			}
			return fmt.Errorf(
				"the backup is written, but lacks what the store does not have: %s. Keep your older backups; --trust-absent accepts this",
				strings.Join(lacks, ", "))
		},
	}
	cmd.Flags().BoolVar(&trustAbsent, "trust-absent", false, "succeed even if the store lacks an archive or values")
	key.AddFlag(cmd.Flags())
	return cmd
}

func takeBackup(cmd *cobra.Command, c *client.Client, key *backup.Key, out io.Writer) (lacks []string, err error) {
	progress := NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	progress.Set("taking a backup")
	plain, err := c.Backup(cmd.Context())
	if err != nil {
		return nil, err
	}
	encrypted, err := key.Encrypt(out)
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(encrypted, plain)
	if err == nil {
		err = encrypted.Close()
	}
	if err != nil {
		return nil, err
	}
	progress.Clear()
	cmd.PrintErrf("backed up the log, its archives, the secrets and the keys: %s\n", byteSize(uint64(size)))
	return plain.Lacks, nil
}

// createFile writes a private file atomically, and refuses to replace an existing file. On the data
// directory's disk, it leaves room for the log.
func (g *Globals) createFile(path string, write func(io.Writer) error) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s exists, and may be the only good backup; name a new file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	var out io.Writer = file
	if dir, err := g.DataDir(); err == nil && disk.Same(dir.Store(), file.Name()) {
		out = disk.Sparing(file, filepath.Dir(path))
	}
	if err := errors.Join(write(out), file.Sync(), file.Close()); err != nil {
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
how the machines and their agents differ from the log, settles that as shown, and ends the pause.
It also lists the users and hosts that the restored log trusts.`,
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
			progress.Clear()
			if err != nil {
				return err
			}
			rows := [][]string{{"OBJECT", "FOUND", "ON RESUME"}}
			for _, d := range reply.Differences {
				rows = append(rows, []string{d.Object, d.Found, d.OnResume})
			}
			if len(rows) > 1 {
				err = (&table{out: cmd.OutOrStdout()}).print(rows...)
			}
			err = cmp.Or(err, printTrusted(cmd, reply))
			for _, warning := range reply.Warnings {
				warn(cmd.ErrOrStderr(), "%s", warning)
			}
			found := Count(len(reply.Differences), "difference")
			switch {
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
