package cli

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

type costOptions struct {
	query        commands.CostQuery
	format       string
	since, until momentFlag
	files        []string
	// columns are the headers that identify a payer, and cells gives their values.
	columns []string
	cells   func(commands.Payer) []string
}

func newAuditCost(globals *Globals) *cobra.Command {
	var o costOptions
	cmd := &cobra.Command{
		Use:   "cost",
		Short: "Add up instance time and its estimated price",
		Long: `Add up the cells' time, and its price at each cell's hourly rate, from the log alone.

A pod pays for its cell from its claim to the termination, and for as much of the boot as it
waited through. Idle cells, and those that never got a pod, have rows of their own, so the
rows add up to the whole. Daemon pods cost nothing. Local cells and hosts cost what the
setting prices gives. A confined user gets the pods of their own namespaces.`,
		Example: `  cellactor audit cost --since 24h
  cellactor audit cost --by label=team --since 2030-01-01 --until 2030-01-31 -o csv
  cellactor audit cost --by user --file log.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.parse(); err != nil {
				return usageError(cmd, "%v", err)
			}
			history, err := globals.read(cmd, o.files)
			if err != nil {
				return err
			}
			bill, err := o.bill(cmd.Context(), history)
			if err != nil {
				return err
			}
			return o.print(cmd.OutOrStdout(), bill)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.query.By, "by", "pod", "a row for each pod, namespace, user or label=KEY")
	flags.StringVarP(&o.query.Namespace, "namespace", "n", "", "only the pods of this namespace (default all)")
	flags.StringVarP(&o.query.LabelSelector, "selector", "l", "", "only the pods that match a label selector, such as app=web")
	flags.Var(&o.since, "since", "from "+momentForms)
	flags.Var(&o.until, "until", "up to and including "+momentForms)
	flags.StringVarP(&o.format, "output", "o", "", "json or csv")
	addFileFlag(cmd, &o.files)
	return cmd
}

// bill asks the controller's index, and reads the whole history only where that cannot tell.
func (o *costOptions) bill(ctx context.Context, source *reading) (ledger.Bill, error) {
	bill, lacking := ledger.Bill{}, errNoIndex
	if source.files == nil {
		lacking = takePages(source.client.Cost(ctx, o.query), func(page commands.CostPage) bool {
			for _, row := range page.Rows {
				bill[row.Payer] = bill[row.Payer].Plus(ledger.UsageOf(row.Cost))
			}
			return true
		})
	}
	if !errors.Is(lacking, errNoIndex) {
		return bill, lacking
	}
	whole, err := source.whole(ctx, o.since.Moment, lacking)
	if err != nil {
		return nil, err
	}
	return whole.Cost(ctx, o.query)
}

func (o *costOptions) parse() error {
	if !slices.Contains([]string{"", formatJSON, formatCSV}, o.format) {
		return fmt.Errorf("--output is json or csv, not %q", o.format)
	}
	o.query.Scope = between(o.query.Scope, o.since.Moment, o.until.End())
	if _, err := ledger.ParseScope(o.query.Scope, nil); err != nil {
		return asFlagError(err)
	}
	if _, err := ledger.ParseGrouping(o.query.By); err != nil {
		return fmt.Errorf("--by %w", err)
	}
	switch o.query.By {
	case "pod", "":
		o.columns = []string{"namespace", "pod", "uid"}
		o.cells = func(p commands.Payer) []string { return []string{p.Namespace, p.Pod, p.UID} }
	case "namespace":
		o.columns = []string{"namespace"}
		o.cells = func(p commands.Payer) []string { return []string{p.Namespace} }
	case "user":
		o.columns = []string{"user"}
		o.cells = func(p commands.Payer) []string { return []string{p.User} }
	default:
		o.columns = []string{"label"}
		o.cells = func(p commands.Payer) []string {
			if p.Unlabelled {
				return []string{orNone("")} // No label can have this value.
			}
			return []string{p.Label}
		}
	}
	return nil
}

func (o *costOptions) print(w io.Writer, bill ledger.Bill) error {
	rows := bill.Rows()
	rows = append(rows, ledger.Row{Payer: commands.Payer{Use: "total"}, Usage: ledger.Total(rows)})
	switch o.format {
	case formatJSON:
		return encode(w, formatJSON, reportOf(rows))
	case formatCSV:
		out := csv.NewWriter(w) // A failure shows at the end.
		_ = out.Write(slices.Concat([]string{"use"}, o.columns, []string{"seconds", "dollars", "unpriced_seconds", "priced_dollars"}))
		for _, row := range rows {
			_ = out.Write(asText(slices.Concat([]string{row.Use}, o.cells(row.Payer), costCells(row.Cost()))...))
		}
		out.Flush()
		return out.Error()
	}
	lines := [][]string{strings.Fields(strings.ToUpper(strings.Join(o.columns, " ")) + " TIME COST")}
	for _, row := range rows {
		cells := o.cells(row.Payer)
		if row.Use != string(ledger.UsePod) {
			cells[0] = "(" + row.Use + ")"
		}
		lines = append(lines, append(cells, cellTime(row.Millis), price(row.Usage)))
	}
	return (&table{out: w}).print(lines...)
}

func costCells(cost commands.Cost) []string {
	dollars := "unknown"
	if cost.Dollars != nil {
		dollars = decimal(*cost.Dollars)
	}
	return []string{decimal(cost.Seconds), dollars, decimal(cost.UnpricedSeconds), decimal(cost.PricedDollars)}
}

func decimal(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }

type costReport struct {
	Rows  []commands.CostRow `json:"rows"`
	Total commands.Cost      `json:"total"`
}

// reportOf takes rows of which the last is the total.
func reportOf(rows []ledger.Row) costReport {
	last := len(rows) - 1
	report := costReport{Rows: make([]commands.CostRow, last), Total: rows[last].Cost()}
	for i, row := range rows[:last] {
		report.Rows[i] = commands.CostRow{Payer: row.Payer, Cost: row.Cost()}
	}
	return report
}

// price shows time without a known price as unknown, never as free.
func price(usage ledger.Usage) string {
	dollars := dollarText(usage.Dollars)
	switch usage.UnpricedMillis {
	case 0:
		return dollars
	case usage.Millis:
		return "unknown"
	}
	return dollars + " + unknown"
}

// cellTime keeps milliseconds only below a minute.
func cellTime(millis int64) string {
	if millis < time.Minute.Milliseconds() {
		return (time.Duration(millis) * time.Millisecond).String()
	}
	seconds := (millis + 500) / 1000
	if seconds < 3600 {
		return fmt.Sprintf("%dm%02ds", seconds/60, seconds%60)
	}
	return fmt.Sprintf("%dh%02dm%02ds", seconds/3600, seconds/60%60, seconds%60)
}
