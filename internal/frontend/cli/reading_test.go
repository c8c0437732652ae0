package cli

import (
	"bufio"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/audit/audittest"
)

func TestASlowReadingDrawsABar(t *testing.T) {
	screen, terminal, err := os.Pipe()
	testbed.Must(t, err)
	defer screen.Close()
	defer terminal.Close()
	testbed.Must(t, screen.SetReadDeadline(time.Now().Add(testbed.Timeout)))
	var history audittest.History
	for seq := range uint64(4 * progressEvery) {
		history = append(history, events.Record{Seq: seq + 1})
	}
	r := &reading{shortcut: history, last: 4 * progressEvery, progress: &Progress{terminal: terminal, began: time.Now()}}
	var drawn string
	for record := range r.Records(t.Context(), client.LogOptions{}) {
		if record.Seq == progressEvery {
			drawn, err = bufio.NewReader(screen).ReadString('%')
			testbed.Must(t, err)
		}
	}
	if !regexp.MustCompile(`\[#{7} {23}\] +25%$`).MatchString(drawn) {
		t.Errorf("a quarter of the way, it shows %q", drawn)
	}
}
