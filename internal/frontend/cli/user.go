package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
)

func newUser(globals *Globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "user",
		Short:   "Add, list and remove those who may use the controller",
		Example: "  cellactor user add ci --role operator -n builds",
		RunE:    needSubcommand,
	}
	cmd.AddCommand(newUserAdd(globals), newUserList(globals), newUserRemove(globals))
	return cmd
}

func newUserAdd(globals *Globals) *cobra.Command {
	var user events.User
	var keyFile string
	cmd := &cobra.Command{
		Use:   "add NAME [--role ROLE] [-n NAMESPACE,…]",
		Short: "Add a user, and write their key",
		Long: `Add a user, write their key to a file, and print the shell lines with which they connect.

A viewer reads objects, the log and output. An operator also changes pods, their values and
DaemonSets, opens sessions, and drains nodes. An admin does all else. With namespaces, the
role holds only in those.`,
		Example: `  cellactor user add ci --role operator -n builds,tests
  cellactor user add auditor --key UD…    # they keep a key of their own: nats auth nkey gen user`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			user.Name = args[0]
			if cmd.Flags().Changed("namespace") && len(user.Namespaces) == 0 {
				return usageError(cmd, "--namespace is empty; leave it out for all of them")
			}
			c, config, err := globals.dial(cmd.Context(), globals.locate)
			if err != nil {
				return err
			}
			if user.Key == "" {
				if keyFile, err = filepath.Abs(cmp.Or(keyFile, filepath.Base(user.Name)+".nk")); err != nil {
					return err
				}
				if user.Key, err = writeNewKey(keyFile); err != nil {
					return err
				}
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), commandTimeout)
			defer cancel()
			if _, err := c.AddUser(ctx, user); err != nil {
				// Without an answer, the user may exist.
				if code := commands.CodeOf(err); keyFile != "" && code != "" && code != commands.Unavailable {
					err = errors.Join(err, os.Remove(keyFile))
				}
				return err
			}
			cmd.PrintErrf("user/%s added\n", user.Name)
			config.SeedFile = keyFile
			_, err = fmt.Fprint(cmd.OutOrStdout(), exports(config))
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&user.Role), "role", string(events.Viewer), "viewer, operator or admin")
	flags.StringSliceVarP(&user.Namespaces, "namespace", "n", nil, "confine the role to these (default all)")
	flags.StringVar(&keyFile, "key-file", "", "where to write the new key, which must not exist (default NAME.nk)")
	flags.StringVar(&user.Key, "key", "", "a public nkey of the user's own, in place of a new one")
	cmd.MarkFlagsMutuallyExclusive("key", "key-file")
	return cmd
}

// writeNewKey comes before the command, so that no user is added whose key is lost.
func writeNewKey(path string) (public string, err error) {
	if _, err := os.Lstat(path); err == nil {
		return "", fmt.Errorf("%s exists; pass another --key-file", path)
	}
	key, err := keys.User(path)
	if err != nil {
		return "", err
	}
	return key.PublicKey()
}

func newUserList(globals *Globals) *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the users",
		Example: "  cellactor user list -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if format != "" && format != "json" {
				return usageError(cmd, "--output is json, or left out for a table")
			}
			c, err := globals.Connect(cmd.Context())
			if err != nil {
				return err
			}
			users, err := c.Users(cmd.Context())
			if err != nil {
				return err
			}
			if format == "json" {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(commands.UserList{Items: users})
			}
			rows := [][]string{{"NAME", "ROLE", "NAMESPACES", "KEY"}}
			for _, user := range users {
				rows = append(rows, []string{user.Name, string(user.Role), cmp.Or(strings.Join(user.Namespaces, ","), "*"), user.Key})
			}
			return (&table{out: cmd.OutOrStdout()}).print(rows...)
		},
	}
	cmd.Flags().StringVarP(&format, "output", "o", "", "json, in place of a table")
	return cmd
}

func newUserRemove(globals *Globals) *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME",
		Short:   "Remove a user, and close their connections",
		Long:    "Remove a user, and close their connections. Their pods run on.",
		Example: "  cellactor user remove ci",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := globals.Connect(cmd.Context())
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), commandTimeout)
			defer cancel()
			if _, err := c.RemoveUser(ctx, args[0]); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "user/%s removed\n", args[0])
			return err
		},
	}
}
