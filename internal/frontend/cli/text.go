package cli

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/cellactor/cellactor/commands"
)

// printable escapes what could move the cursor, break a line or reorder it.
func printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// A spreadsheet takes a cell for a formula by its first character, and in some
// locales starts a new cell at a semicolon.
var formula = regexp.MustCompile(`(^|;)([\s"]*[=+\-@＝＋－＠])`)

// asText makes the cells of a CSV row safe to print and to open.
func asText(cells ...string) []string {
	for i, cell := range cells {
		cell = printable(cell)
		first, _ := utf8.DecodeRuneInString(cell)
		if cell != "" && !unicode.In(first, unicode.Letter, unicode.Digit) || strings.Contains(cell, ";") {
			cell = formula.ReplaceAllString(cell, "$1'$2")
		}
		cells[i] = cell
	}
	return cells
}

const columnGap = 3

// A table remembers its widths, so that the rows of a watch line up.
type table struct {
	out    io.Writer
	indent string
	widths []int
}

func (t *table) print(rows ...[]string) error {
	for _, row := range rows {
		for i := range row {
			row[i] = printable(row[i])
			if i == len(t.widths) {
				t.widths = append(t.widths, 0)
			}
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		line := t.indent
		for i, cell := range row {
			line += fmt.Sprintf("%-*s", t.widths[i]+columnGap, cell)
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	_, err := io.WriteString(t.out, text.String())
	return err
}

func orNone(text string) string { return cmp.Or(text, "<none>") }

func age(since, now time.Time) string {
	if since.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(now.Sub(since))
}

// joinDetails joins the parts that are not empty, as in "Waiting: NoCapacity".
func joinDetails(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// Count gives "1 pod" or "2 pods".
func Count[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func byteSize[N int64 | uint64](bytes N) string {
	switch {
	case bytes < 1<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 1<<20:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	case bytes < 1<<30:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord quotes a word of a command that is printed to be copied, if it needs that.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return printable(shellQuote(text))
}

// namespaceWords gives what a printed command needs to find the namespace.
func namespaceWords(namespace string) string {
	if namespace == commands.DefaultNamespace {
		return ""
	}
	return " -n " + namespace
}

func dollarText(dollars float64) string {
	text := fmt.Sprintf("$%.4f", dollars)
	if dollars > 0 && text == "$0.0000" {
		return "<$0.0001"
	}
	return text
}
