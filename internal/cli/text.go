package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/duration"
)

// printable escapes what could move the cursor, break a line or reorder it.
func printable(text string) string {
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

func age(since time.Time) string {
	if since.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(time.Since(since))
}

// joinDetails joins the parts that are not empty, as in "Waiting: NoCapacity".
func joinDetails(parts ...string) string {
	var present []string
	for _, part := range parts {
		if part != "" {
			present = append(present, part)
		}
	}
	return strings.Join(present, ": ")
}
