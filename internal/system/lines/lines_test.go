package lines

import (
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/client"
)

func TestLinesAreStyledAcrossPieces(t *testing.T) {
	pieces := func(yield func(client.Output, error) bool) {
		for second, text := range []string{"a\nb", "c\nd", "e\nf"} {
			if !yield(client.Output{Data: []byte(text), Time: time.Unix(int64(second), 0)}, nil) {
				return
			}
		}
	}
	for want, style := range map[string]Style{
		"de\nf":     {Since: time.Unix(1, 0)},
		"> a\n> bc": {Prefix: "> ", Limit: 4},
		"1970-01-01T00:00:01.000000000Z de\n1970": {Since: time.Unix(1, 0), Timestamps: true, Limit: 38},
	} {
		var out strings.Builder
		if err := Copy(style.Apply(pieces), &out, &out, &out); err != nil || out.String() != want {
			t.Errorf("got %q, %v; want %q", out.String(), err, want)
		}
	}
}

func TestAStreamWithAGapIsPrintedAndThenFails(t *testing.T) {
	var out, notes strings.Builder
	err := Copy(Whole(func(yield func(client.Output, error) bool) {
		_ = yield(client.Output{Data: []byte("a")}, nil) && yield(client.Output{Data: []byte("b"), Cut: 1}, nil)
	}), &out, &out, &notes)
	if err == nil || out.String() != "ab" || !strings.Contains(notes.String(), "cut") {
		t.Errorf("got %q, %q and %v", &out, &notes, err)
	}
}
