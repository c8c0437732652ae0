package redact_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/agent/podruntime/redact"
)

func TestText(t *testing.T) {
	for _, c := range []struct{ name, secret, text, want string }{
		{"absent", "hunter2", "no such file", "no such file"},
		{"empty", "", "no such file", "no such file"},
		{"short", "pass", "exec: /pass/pass: no", "exec: /[redacted]/[redacted]: no"},
		{"too short to hide", "db", `secret "db-config" not found`, `secret "db-config" not found`},
		{"quoted", "a\"b\n", fmt.Sprintf("exec: %q", "x a\"b\n"), `exec: "x [redacted]"`},
		{"without its newline", "hunter2\n", "got hunter2.", "got [redacted]."},
		{"base64", "hunter2", "Basic aHVudGVyMg==", "Basic [redacted]"},
		{"cut off", "correct horse battery staple", "stat correct horse b", "stat [redacted]"},
	} {
		var set redact.Set
		set.Add(c.secret)
		if got := set.Text(c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestLogger(t *testing.T) {
	var set redact.Set
	var out strings.Builder
	log := set.Logger(slog.New(slog.NewTextHandler(&out, nil))).With("pod", "web")
	set.Add("hunter2")
	log.Warn("failed", "error", errors.New("exec hunter2"))
	if want := `pod=web error="exec [redacted]"`; !strings.Contains(out.String(), want) {
		t.Errorf("%s lacks %s", &out, want)
	}
}
