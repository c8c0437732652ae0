package logtail

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestATailIsBoundedAndKeepsTheCauseOfACrash(t *testing.T) {
	lines, stacks := strings.Repeat("a line\n", 2000), strings.Repeat("goroutine 7 [select]:\n", 9000)
	for name, c := range map[string]struct{ log, starts, has, ends string }{
		"short":        {"one\ntwo\n", "one", "", "two\n"},
		"long":         {lines + "last\n", "a line\n", "", "last\n"},
		"one line":     {strings.Repeat("é", 9000) + "z", "é", "", "z"},
		"a panic":      {lines + "panic: oh\n" + stacks, "a line\n", "a line\npanic: oh\ngoroutine", "[select]:\n…\n"},
		"a long cause": {lines + "panic: " + strings.Repeat("x", 9000), "a line\n", "panic: xxx", "x…\n"},
	} {
		path := filepath.Join(t.TempDir(), "log")
		if err := os.WriteFile(path, []byte(c.log), 0o600); err != nil {
			t.Fatal(err)
		}
		got := OfCrashed(path)
		if len(got) > MaxBytes || !utf8.ValidString(got) || !strings.HasPrefix(got, c.starts) || !strings.Contains(got, c.has) ||
			!strings.HasSuffix(got, c.ends) {
			t.Errorf("%s: got %d bytes: %q", name, len(got), got)
		}
		if c.has == "" && Of(path) != got {
			t.Errorf("%s: Of gives %q", name, Of(path))
		}
	}
}
