package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

type historyOptions struct {
	query            commands.RunQuery
	outcome, format  string
	failed, noHeader bool
	since, until     momentFlag
	files            []string
}

func newHistory(globals *Globals) *cobra.Command {
	var o historyOptions
	cmd := &cobra.Command{
		Use:   "history",
		Short: "List the pods that have run, with their outcome and cost",
		Long: `List one row for each pod, the oldest first, whether it is still listed, deleted, expired
or archived. The user of a pod that a Job, a CronJob or a DaemonSet made is the one who
applied that.

--since and --until pick the pods that were waiting or running at some time between them.
A selector picks the pods that it has matched at any time.`,
		Example: `  cellactor history --since 24h
  cellactor history -l batch=nightly --failed
  cellactor history --by admin --since 2030-01-31 --until 2030-01-31 -o csv`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.parse(); err != nil {
				return usageError(cmd, "%v", err)
			}
			source, err := globals.read(cmd, o.files)
			if err != nil {
				return err
			}
			out := bufio.NewWriterSize(cmd.OutOrStdout(), 1<<16)
			printer := &runPrinter{out: out, table: table{out: out}, format: o.format, noHeader: o.noHeader}
			var problems []error
			for page, err := range o.pages(cmd.Context(), source, &problems) {
				if err == nil {
					err = printer.print(page)
				}
				if err != nil {
					return errors.Join(err, out.Flush())
				}
			}
			if printer.count == 0 && printer.isTable() && len(problems) == 0 {
				fmt.Fprintln(cmd.ErrOrStderr(), "No runs found.")
			}
			return cmp.Or(printer.finish(), errors.Join(problems...))
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.query.Namespace, "namespace", "n", "", "only this namespace (default all that you may see)")
	flags.BoolP("all-namespaces", "A", false, "look in every namespace, which is the default")
	flags.StringVarP(&o.query.LabelSelector, "selector", "l", "", "a label selector, such as app=web or 'tier in (a,b)'")
	flags.StringVar(&o.query.By, "by", "", "only this user's pods")
	flags.StringVar(&o.outcome, "outcome", "", "only the pods that have succeeded, have failed or are unfinished")
	flags.BoolVar(&o.failed, "failed", false, "short for --outcome failed")
	flags.Var(&o.since, "since", "from "+momentForms)
	flags.Var(&o.until, "until", "up to and including "+momentForms)
	flags.StringVarP(&o.format, "output", "o", "", "wide, json or csv")
	flags.BoolVar(&o.noHeader, "no-headers", false, "leave out the header of a table or of CSV")
	addFileFlag(cmd, &o.files)
	globals.AddArchivesFlag(flags)
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	cmd.MarkFlagsMutuallyExclusive("failed", "outcome")
	return cmd
}

func (o *historyOptions) parse() error {
	if !slices.Contains([]string{"", formatWide, formatJSON, formatCSV}, o.format) {
		return fmt.Errorf("--output is wide, json or csv, not %q", o.format)
	}
	o.query.Outcome = commands.Outcome(o.outcome)
	if o.failed {
		o.query.Outcome = commands.OutcomeFailed
	}
	o.query.Scope = between(o.query.Scope, o.since.Moment, o.until.Last())
	_, err := ledger.ParseRunQuery(o.query, nil)
	return asFlagError(err)
}

// pages asks the controller's index, and reads the whole history only where that cannot tell.
func (o *historyOptions) pages(ctx context.Context, source *reading, problems *[]error) iter.Seq2[[]commands.Run, error] {
	return func(yield func([]commands.Run, error) bool) {
		lacking := errNoIndex
		if source.files == nil {
			lacking = takePages(source.client.Runs(ctx, o.query), func(page commands.RunPage) bool { return yield(page.Items, nil) })
		}
		if !errors.Is(lacking, errNoIndex) {
			if lacking != nil {
				yield(nil, lacking)
			}
			return
		}
		source.joined.Absent = func(_ archive.Entry, err error) error {
			*problems = append(*problems, fmt.Errorf("the output is not complete: %w", err))
			return nil
		}
		whole, err := source.whole(ctx, o.since.Moment, lacking)
		var runs []commands.Run
		if err == nil {
			runs, err = whole.Runs(ctx, o.query)
		}
		yield(runs, err)
	}
}
