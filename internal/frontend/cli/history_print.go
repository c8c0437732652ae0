package cli

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// commandColumns is how much of a command the plain table shows.
const commandColumns = 60

// A runPrinter prints runs as they come.
type runPrinter struct {
	out      *bufio.Writer
	table    table
	format   string
	noHeader bool
	count    int
}

func (p *runPrinter) isTable() bool { return p.format == "" || p.format == formatWide }

func (p *runPrinter) print(runs []commands.Run) (err error) {
	var rows [][]string
	for _, run := range runs {
		switch p.format {
		case formatJSON:
			err = cmp.Or(err, p.printItem(run))
		case formatCSV:
			rows = append(rows, csvCells(run))
		default:
			rows = append(rows, p.tableCells(run))
		}
		p.count++
	}
	if len(rows) > 0 && len(rows) == p.count && !p.noHeader {
		rows = append([][]string{p.header()}, rows...)
	}
	if p.format == formatCSV {
		err = csv.NewWriter(p.out).WriteAll(rows)
	} else if p.isTable() {
		err = p.table.print(rows...)
	}
	return cmp.Or(err, p.out.Flush())
}

const itemsStart, itemIndent = "{\n    \"items\": [", "        "

func (p *runPrinter) printItem(run commands.Run) error {
	before := ","
	if p.count == 0 {
		before = itemsStart
	}
	fmt.Fprint(p.out, before, "\n", itemIndent)
	return jsonv2.MarshalWrite(p.out, run, jsontext.WithIndent("    "), jsontext.WithIndentPrefix(itemIndent), jsonv2.Deterministic(true))
}

// finish completes what has no rows, so that a program can still read it.
func (p *runPrinter) finish() (err error) {
	switch {
	case p.format == formatJSON && p.count == 0:
		fmt.Fprint(p.out, itemsStart, "]\n}\n")
	case p.format == formatJSON:
		fmt.Fprint(p.out, "\n    ]\n}\n")
	case p.format == formatCSV && p.count == 0 && !p.noHeader:
		err = csv.NewWriter(p.out).Write(p.header())
	}
	return cmp.Or(err, p.out.Flush())
}

func (p *runPrinter) header() []string {
	switch p.format {
	case formatCSV:
		return strings.Fields("created namespace name uid by origin phase reason exit_code seconds " +
			"cell_seconds dollars unpriced_seconds priced_dollars node gone image command labels")
	case formatWide:
		return strings.Fields("CREATED NAMESPACE NAME USER ORIGIN OUTCOME EXIT DURATION COST UID NODE GONE LABELS IMAGE COMMAND")
	}
	return strings.Fields("CREATED NAMESPACE NAME USER ORIGIN OUTCOME EXIT DURATION COST IMAGE COMMAND")
}

func (p *runPrinter) tableCells(run commands.Run) []string {
	outcome, duration := string(run.Phase), "-"
	if run.Reason != "Completed" && run.Reason != "Error" { // Those say no more than the exit code.
		outcome = joinDetails(outcome, run.Reason)
	}
	if !run.StartedAt.IsZero() {
		duration = cellTime(int64(run.Seconds*1000 + 0.5))
	}
	cells := []string{
		run.CreatedAt.Format(time.RFC3339), run.Namespace, run.Name, run.By, cmp.Or(run.Origin.String(), "-"),
		strings.ReplaceAll(outcome, ": ", ":"), cmp.Or(exitText(run), "-"), duration, price(ledger.UsageOf(run.Cost)),
	}
	command := commandText(run)
	if p.format == formatWide {
		cells = append(cells, run.UID, cmp.Or(run.Node, "-"), cmp.Or(run.Gone, "-"), labels.FormatLabels(run.Labels))
	} else if letters := []rune(command); len(letters) > commandColumns {
		command = string(letters[:commandColumns-1]) + "…"
	}
	return append(cells, run.Image, command)
}

func csvCells(run commands.Run) []string {
	cells := []string{
		run.CreatedAt.Format(logTimeLayout), run.Namespace, run.Name, run.UID, run.By, run.Origin.String(),
		string(run.Phase), run.Reason, exitText(run), decimal(run.Seconds),
	}
	cells = append(cells, costCells(run.Cost)...)
	return asText(append(cells, run.Node, run.Gone, run.Image, commandText(run), labels.Set(run.Labels).String())...)
}

func exitText(run commands.Run) string {
	if run.ExitCode == nil {
		return ""
	}
	return strconv.Itoa(int(*run.ExitCode))
}

func commandText(run commands.Run) string {
	words := make([]string, len(run.Command))
	for i, word := range run.Command {
		words[i] = shellWord(word)
	}
	return strings.Join(words, " ")
}
