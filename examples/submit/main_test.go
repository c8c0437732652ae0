package main

import (
	"os"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheManualShowsThisProgram(t *testing.T) {
	if !strings.Contains(read(t, "../../docs/go.md"), "```go\n"+read(t, "main.go")+"```\n") {
		t.Error("docs/go.md has no code block that equals main.go")
	}
}

// The client's tests run their example against a real controller.
func TestTheClientsExampleIsThisProgram(t *testing.T) {
	const start = "\nfunc submitAndWait("
	_, ours, found := strings.Cut(read(t, "main.go"), start)
	_, theirs, _ := strings.Cut(read(t, "../../client/example_submit_test.go"), start)
	if !found || ours != theirs {
		t.Error("submitAndWait differs between main.go and client/example_submit_test.go")
	}
}
