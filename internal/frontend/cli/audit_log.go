package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/describe"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

const (
	formatJSONLines = "jsonl"
	formatCSV       = "csv"
	logTimeLayout   = "2006-01-02T15:04:05.000Z"
	// clockSlack is how far the server's clock may be behind the controller's.
	clockSlack = 10 * time.Minute
)

type logOptions struct {
	read              client.LogOptions
	filter            audit.Filter
	since, until      momentFlag
	namespace, format string
	selector          string
	// labelled is nil without a selector.
	labelled      *audit.LabelFilter
	allNamespaces bool
	files         []string
}

func newAuditLog(globals *Globals) *cobra.Command {
	var o logOptions
	cmd := &cobra.Command{
		Use:   "log [TYPE | TYPE/NAME]",
		Short: "Print everything that has happened, in order",
		Long: `Print the log, archives included: for each event its commit's sequence, the time, the
entity, what happened, and who asked or decided.

A selector picks the commits of the objects that have those labels, before the commit or
after it. Nodes are not picked by label.

TYPE is any type that get takes, or launch, token, denial or cluster.`,
		Example: `  cellactor audit log
  cellactor audit log pod/web -f
  cellactor audit log -l batch=nightly
  cellactor audit log -n ci --by admin --since 2h
  cellactor audit log --type PodFinished,NodeEnding --since 2030-01-01 --until 2030-01-31 -o csv
  cellactor audit log -o jsonl > log.jsonl`,
		Args: cobra.MaximumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.parse(args); err != nil {
				return usageError(cmd, "%v", err)
			}
			source, err := globals.read(cmd, o.files)
			if err != nil {
				return err
			}
			if len(o.files) == 0 && o.read.After > source.last {
				return fmt.Errorf("--since %d: the history ends with commit %d; a date is written 2030-01-31", o.since.Seq, source.last)
			}
			if isTerminal(cmd.OutOrStdout()) {
				source.progress = &Progress{} // The lines are progress enough.
			}
			var problems []error
			source.joined.Absent = func(_ archive.Entry, err error) error {
				problems = append(problems, fmt.Errorf("the output is not complete: %w", err))
				if o.read.Follow {
					warn(cmd.ErrOrStderr(), "%v", problems[len(problems)-1])
				}
				return nil
			}
			if err := o.narrow(cmd.Context(), source); err != nil {
				return err
			}
			out := bufio.NewWriterSize(cmd.OutOrStdout(), 1<<16)
			err = o.print(cmd, source, out)
			if source.changed > 0 {
				problems = append(problems, fmt.Errorf("commit %d has been changed: it does not agree with its crc", source.changed))
			}
			return cmp.Or(out.Flush(), err, errors.Join(problems...))
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.namespace, "namespace", "n", "", `only this namespace (default all, and "default" with a NAME)`)
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "look in every namespace, with a NAME too")
	flags.StringVarP(&o.selector, "selector", "l", "", "only the objects that match a label selector, such as app=web")
	flags.StringVar(&o.filter.UID, "uid", "", "only the object with this UID")
	flags.StringSliceVar(&o.filter.Senders, "by", nil, "only what these senders asked or decided: a user, dispenser, pod/default/web, agent")
	flags.StringSliceVar(&o.filter.Types, "type", nil, "only these types of event, such as PodFinished")
	flags.Var(&o.since, "since", "from "+momentForms)
	flags.Var(&o.until, "until", "up to and including "+momentForms)
	flags.StringVarP(&o.format, "output", "o", "", "jsonl prints each commit as stored, with its seq; csv prints a row for each event")
	flags.BoolVarP(&o.read.Follow, "follow", "f", false, "go on to print new commits")
	addFileFlag(cmd, &o.files)
	cmd.MarkFlagsMutuallyExclusive("follow", "file")
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	return cmd
}

func (o *logOptions) parse(args []string) (err error) {
	if !slices.Contains([]string{"", formatJSONLines, formatCSV}, o.format) {
		return fmt.Errorf("--output is jsonl or csv, not %q", o.format)
	}
	if o.filter.Types, err = audit.ParseTypes(o.filter.Types); err != nil {
		return fmt.Errorf("--type: %w", err)
	}
	since, until := o.since.Moment, o.until.Last()
	if until.Seq > 0 && until.Seq < since.Seq || !until.Time.IsZero() && until.Time.Before(since.Time) {
		return errors.New("--until comes before --since")
	}
	o.filter.Since, o.filter.Until = since, until
	o.read.After = max(since.Seq, 1) - 1
	if !since.Time.IsZero() {
		o.read.Since = since.Time.Add(-clockSlack)
	}
	if o.read.Entity, err = o.entity(args); err != nil {
		return err
	}
	return o.parseSelector()
}

func (o *logOptions) parseSelector() error {
	selector, err := labels.Parse(o.selector)
	switch kind := o.read.Entity.Kind; {
	case err != nil:
		return fmt.Errorf("--selector: %w", err)
	case selector.Empty():
		o.selector = ""
	case kind != "" && !slices.Contains(ledger.LabelledKinds, kind):
		return fmt.Errorf("--selector does not pick a %s", kind)
	default:
		o.labelled = audit.NewLabelFilter(selector)
	}
	return nil
}

// narrow asks the index where a day or a label is to be found. One object's commits are quick to find without it.
func (o *logOptions) narrow(ctx context.Context, source *reading) error {
	query := commands.CommitQuery{Scope: commands.Scope{Namespace: o.read.Entity.Namespace, LabelSelector: o.selector}}
	query.Scope = between(query.Scope, o.filter.Since, o.filter.Until)
	if o.labelled != nil {
		query.Kind = string(o.read.Entity.Kind)
		o.read.After, o.read.Since = 0, time.Time{} // An object's labels are in its first commit.
	}
	if o.labelled == nil && query.Since.IsZero() && query.Until.IsZero() || o.read.Entity.Name != "" {
		return nil
	}
	return source.narrow(ctx, query)
}

// entity takes TYPE, TYPE NAME, TYPE/NAME, and TYPE/NAMESPACE/NAME as the lines have it.
func (o *logOptions) entity(args []string) (events.Key, error) {
	key := events.Key{Namespace: o.namespace}
	if len(args) == 0 {
		return key, nil
	}
	parts := strings.Split(strings.Join(args, "/"), "/")
	key.Kind = kindNamed(parts[0]).Name
	switch {
	case key.Kind == "":
		var names []string
		for _, kind := range events.Kinds() {
			names = append(names, string(kind))
		}
		return key, fmt.Errorf("unknown type %q: there are %s", parts[0], inWords(names, "and"))
	case slices.Contains(parts, ""):
		return key, errors.New("a name is empty")
	case !key.Kind.Namespaced() && (o.namespace != "" || len(parts) > 2):
		return key, fmt.Errorf("a %s has no namespace", key.Kind)
	case len(parts) > 3 || len(parts) == 3 && (len(args) > 1 || o.namespace != "" && o.namespace != parts[1]):
		return key, errors.New("name one object, as TYPE/NAME")
	case len(parts) == 3:
		key.Namespace, key.Name = parts[1], parts[2]
	case len(parts) == 2:
		key.Name = parts[1]
		if key.Kind.Namespaced() && !o.allNamespaces {
			key.Namespace = cmp.Or(o.namespace, commands.DefaultNamespace)
		}
	}
	return key, nil
}

func (o *logOptions) print(cmd *cobra.Command, source archive.Source, out *bufio.Writer) error {
	if o.format == formatJSONLines && o.filter.IsZero() && o.labelled == nil && !o.read.Follow {
		return exportLines(source.Records(cmd.Context(), o.read), out)
	}
	write := o.writerTo(out)
	for commit, err := range audit.Commits(cmd.Context(), source, o.read) {
		switch {
		case err != nil:
			return err
		case o.until.Seq > 0 && commit.Record.Seq > o.until.Seq:
			return nil
		case commit.Unreadable != nil:
			return commit.Unreadable
		case o.labelled != nil && !o.labelled.Picks(commit.Commit):
			continue
		}
		if picked := o.filter.Pick(commit.Commit); len(picked) > 0 {
			err = write(commit, picked)
		}
		if err == nil && o.read.Follow {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// exportLines decodes nothing, so it also saves what this build cannot read.
func exportLines(records iter.Seq2[events.Record, error], out *bufio.Writer) error {
	for record, err := range records {
		if err == nil {
			_, err = out.Write(codec.AppendLine(out.AvailableBuffer(), record))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *logOptions) writerTo(out *bufio.Writer) func(*audit.Commit, []events.Event) error {
	switch o.format {
	case formatJSONLines:
		return func(c *audit.Commit, _ []events.Event) error {
			_, err := out.Write(codec.AppendLine(out.AvailableBuffer(), c.Record))
			return err
		}
	case formatCSV:
		rows := csv.NewWriter(out) // rows writes straight into out's buffer, so a failure shows at the next write or flush.
		_ = rows.Write([]string{"seq", "time", "kind", "namespace", "name", "uid", "by", "cause", "type", "message"})
		return func(c *audit.Commit, picked []events.Event) (err error) {
			seq, at := strconv.FormatUint(c.Seq, 10), c.Time.UTC().Format(logTimeLayout)
			for _, event := range picked {
				err = rows.Write(asText(seq, at, string(c.Kind), c.Namespace, c.Name, c.UID, c.By,
					c.Cause, events.TypeOf(event), describe.Sentence(event)))
			}
			return err
		}
	}
	return func(c *audit.Commit, picked []events.Event) (err error) {
		for _, event := range picked {
			line := fmt.Sprintf("%6d  %s  %s  %s  [%s]", c.Seq, c.Time.UTC().Format(logTimeLayout), c.Key(), describe.Sentence(event), c.By)
			_, err = out.WriteString(printable(line) + "\n")
		}
		return err
	}
}
