package cli

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/internal/history/audit"
)

type costOptions struct {
	query                audit.CostQuery
	by, selector, format string
	since, until         momentFlag
	files                []string
	// columns are the headers that identify a payer, and cells gives their values.
	columns []string
	cells   func(audit.Payer) []string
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
  cellactor audit cost --by namespace --file log.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.parse(); err != nil {
				return usageError(cmd, "%v", err)
			}
			history, err := globals.read(cmd, o.files)
			if err != nil {
				return err
			}
			if len(o.files) == 0 {
				o.confine(globals, cmd)
			}
			if len(o.query.Confined) == 0 {
				if err := history.needOnly(cmd.Context(), o.since.Moment); err != nil {
					return err
				}
			}
			o.query.Gapless = len(o.files) > 0
			if len(o.files) == 0 {
				o.query.Now = time.Now()
			}
			bill, err := audit.Cost(cmd.Context(), history, o.query)
			if err != nil {
				return err
			}
			return o.print(cmd.OutOrStdout(), bill)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.by, "by", "pod", "a row for each pod, namespace or label=KEY")
	flags.StringVarP(&o.query.Namespace, "namespace", "n", "", "only the pods of this namespace (default all)")
	flags.StringVarP(&o.selector, "selector", "l", "", "only the pods that match a label selector, such as app=web")
	flags.Var(&o.since, "since", "from "+momentForms)
	flags.Var(&o.until, "until", "up to and including "+momentForms)
	flags.StringVarP(&o.format, "output", "o", "", "json or csv")
	addFileFlag(cmd, &o.files)
	return cmd
}

// confine limits the reading to what a confined user may see. Reading the log needs no controller, so silence is no error.
func (o *costOptions) confine(globals *Globals, cmd *cobra.Command) {
	user, _ := globals.whoAmI(cmd)
	o.query.Confined = user.Namespaces
	if len(user.Namespaces) > 0 && o.query.Namespace != "" {
		o.query.Confined = []string{o.query.Namespace} // The server refuses another's.
	}
}

func (o *costOptions) parse() (err error) {
	since, until := o.since.Moment, o.until.End()
	switch namespace := o.query.Namespace; {
	case !slices.Contains([]string{"", formatJSON, formatCSV}, o.format):
		return fmt.Errorf("--output is json or csv, not %q", o.format)
	case until.Seq > 0 && until.Seq < since.Seq || !until.Time.IsZero() && until.Time.Before(since.Time):
		return errors.New("--until comes before --since")
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return fmt.Errorf("--namespace: %q is not a valid name", namespace)
	}
	o.query.Since, o.query.Until = since, until
	if o.query.Selector, err = labels.Parse(o.selector); err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	switch key, byLabel := strings.CutPrefix(o.by, "label="); {
	case o.by == "pod":
		o.query.By = audit.ByPod
		o.columns = []string{"namespace", "pod", "uid"}
		o.cells = func(p audit.Payer) []string { return []string{p.Namespace, p.Pod, p.UID} }
	case o.by == "namespace":
		o.query.By = audit.ByNamespace
		o.columns = []string{"namespace"}
		o.cells = func(p audit.Payer) []string { return []string{p.Namespace} }
	case byLabel && len(validation.IsQualifiedName(key)) == 0:
		o.query.By = audit.ByLabel(key)
		o.columns = []string{"label"}
		o.cells = func(p audit.Payer) []string {
			if p.Unlabelled {
				return []string{orNone("")} // No label can have this value.
			}
			return []string{p.Label}
		}
	default:
		return fmt.Errorf("--by is pod, namespace or label=KEY with a label's key, not %q", o.by)
	}
	return nil
}

func (o *costOptions) print(w io.Writer, bill audit.Bill) error {
	rows := slices.Concat(bill.Rows, []audit.Row{{Payer: audit.Payer{Use: "total"}, Usage: bill.Total}})
	switch o.format {
	case formatJSON:
		return encode(w, formatJSON, reportOf(bill))
	case formatCSV:
		out := csv.NewWriter(w) // A failure shows at the end.
		_ = out.Write(slices.Concat([]string{"use"}, o.columns, []string{"seconds", "dollars", "unpriced_seconds", "priced_dollars"}))
		for _, row := range rows {
			figures := figuresOf(row.Usage)
			dollars := "unknown"
			if figures.Dollars != nil {
				dollars = decimal(*figures.Dollars)
			}
			_ = out.Write(asText(slices.Concat([]string{string(row.Use)}, o.cells(row.Payer),
				[]string{decimal(figures.Seconds), dollars, decimal(figures.UnpricedSeconds), decimal(figures.PricedDollars)})...))
		}
		out.Flush()
		return out.Error()
	}
	lines := [][]string{strings.Fields(strings.ToUpper(strings.Join(o.columns, " ")) + " TIME COST")}
	for _, row := range rows {
		cells := o.cells(row.Payer)
		if row.Use != audit.UsePod {
			cells[0] = "(" + string(row.Use) + ")"
		}
		lines = append(lines, append(cells, cellTime(row.Millis), price(row.Usage)))
	}
	return (&table{out: w}).print(lines...)
}

type costFigures struct {
	Seconds float64 `json:"seconds"`
	// Dollars is null if any of the time has no price.
	Dollars         *float64 `json:"dollars"`
	UnpricedSeconds float64  `json:"unpricedSeconds"`
	PricedDollars   float64  `json:"pricedDollars"`
}

func figuresOf(usage audit.Usage) costFigures {
	figures := costFigures{
		Seconds: float64(usage.Millis) / 1000, UnpricedSeconds: float64(usage.UnpricedMillis) / 1000,
		PricedDollars: math.Round(usage.Dollars*1e12) / 1e12, // Further digits are rounding errors.
	}
	if usage.UnpricedMillis == 0 {
		figures.Dollars = new(figures.PricedDollars)
	}
	return figures
}

func decimal(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }

type costRow struct {
	audit.Payer
	costFigures
}

type costReport struct {
	Rows  []costRow   `json:"rows"`
	Total costFigures `json:"total"`
}

func reportOf(bill audit.Bill) costReport {
	report := costReport{Rows: make([]costRow, len(bill.Rows)), Total: figuresOf(bill.Total)}
	for i, row := range bill.Rows {
		report.Rows[i] = costRow{row.Payer, figuresOf(row.Usage)}
	}
	return report
}

// price shows time without a known price as unknown, never as free.
func price(usage audit.Usage) string {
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
