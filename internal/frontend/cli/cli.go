// Package cli is the command line. Where kubectl has the verb, the flags and
// the shapes of output are kubectl's.
package cli

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/cellactor/cellactor/internal/system/program"
)

// An exitError ends the program with its code, and has nothing more to say.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// errReported ends a command that has printed its own failures.
var errReported = errors.New("the failures have been reported")

// The codes that timeout(1) and docker have for the same.
const (
	exitTimedOut   = 124
	exitOwnFailure = 125
)

// passesCodeOn is the annotation of a command that exits with another program's code, and so cannot use 1 for itself.
const passesCodeOn = "passes-code-on"

// Main runs the command that os.Args names, and gives the exit code. SIGINT,
// SIGTERM and SIGHUP end the command's context, so that it can clean up.
func Main(version string, extra ...func(*Globals) *cobra.Command) int {
	ctx, stop := catchSignals()
	defer stop()
	defer program.FlushLog()

	globals := &Globals{delays: rate.Sometimes{Interval: 30 * time.Second}}
	defer globals.close()
	cmd, err := NewRoot(globals, version, extra...).ExecuteContextC(ctx)
	if code, ok := errors.AsType[exitError](err); ok {
		return int(code)
	}
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return exitInterrupted
	case isClosedPipe(err):
		return exitClosedPipe
	case !errors.Is(err, errReported):
		printError(program.Stderr(), err)
	}
	if _, passes := cmd.Annotations[passesCodeOn]; passes {
		return exitOwnFailure
	}
	return 1
}

// NewRoot gives the tree of all commands.
func NewRoot(globals *Globals, version string, extra ...func(*Globals) *cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:   "cellactor",
		Short: "Run each Kubernetes pod in a cell of its own",
		Example: `  cellactor up &
  cellactor run hello --image alpine:3 --wait -- echo hello
  cellactor get pods`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,

		PersistentPreRunE: globals.useHome,
	}
	root.PersistentFlags().StringVar(&globals.dataDir, "data-dir", "",
		"the controller's data directory (default $CELLACTOR_DATA_DIR, else ~/.local/state/cellactor)")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, "%v", err) })
	for _, build := range append([]func(*Globals) *cobra.Command{
		newEnv, newApply, newRun, newGet, newDescribe, newDelete, newWait, newLogs, newExec, newAttach, newPortForward, newTop, newAudit,
		newUser, newToken, newLabel, newTaint, newCordon, newUncordon, newDrain, newRollout, newBackup, newResume, newUI,
		newCopy, newUpload, newArtifacts, newDebug, newCreate, newRetry, newHistory,
	}, extra...) {
		root.AddCommand(build(globals))
	}
	root.AddCommand(newVersion(version))

	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = "  source <(cellactor completion bash)"
		completion.RunE = needSubcommand
		for _, shell := range completion.Commands() {
			shell.Example = "  cellactor completion " + shell.Name()
		}
	}
	return root
}

func newVersion(version string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program",
		Example: "  cellactor version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "cellactor %s %s/%s\n", version, runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
	cmd.Flags().Bool("client", true, "print only this program's version, which is all that is printed anyway")
	return cmd
}

// needSubcommand keeps a misspelt subcommand from passing as a call for help.
func needSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageError(cmd, "unknown command %q", args[0])
	}
	return cmd.Help()
}

func usageError(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%s; see '%s --help'", fmt.Sprintf(format, args...), cmd.CommandPath())
}

func printError(w io.Writer, err error) {
	lines := strings.Split(strings.TrimSpace(withAdvice(err).Error()), "\n")
	for i, line := range lines {
		lines[i] = printable(strings.TrimLeft(line, "\t"))
	}
	fmt.Fprintln(w, "error:", strings.Join(lines, "\n  "))
}

func warn(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, "Warning:", printable(fmt.Sprintf(format, args...)))
}
