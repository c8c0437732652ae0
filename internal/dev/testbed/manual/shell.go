package manual

import (
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"
)

// A Statement is what a reader types before pressing Enter.
type Statement struct {
	// Text lacks the & of a statement that goes to the Background.
	Text       string
	Background bool
}

// Statements splits a script.
func Statements(t testing.TB, script string) (statements []Statement) {
	t.Helper()
	for _, statement := range parse(t, script).Stmts {
		text := script[statement.Pos().Offset():statement.End().Offset()]
		if statement.Background {
			text = strings.TrimSuffix(text, "&")
		}
		statements = append(statements, Statement{strings.TrimSpace(text), statement.Background})
	}
	return statements
}

// Commands gives the words of each simple command in a script, however deep it lies.
// Quotes are taken off, and nothing is expanded.
func Commands(t testing.TB, script string) (commands [][]string) {
	t.Helper()
	syntax.Walk(parse(t, script), func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok {
			var words []string
			for _, word := range call.Args {
				words = append(words, strings.Trim(script[word.Pos().Offset():word.End().Offset()], `'"`))
			}
			commands = append(commands, words)
		}
		return true
	})
	return commands
}

func parse(t testing.TB, script string) *syntax.File {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%v in:\n%s", err, script)
	}
	return file
}
