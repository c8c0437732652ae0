package program

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func TestAStalledReaderLosesLinesAndIsToldHowMany(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	queue := newLineQueue(writer, func(lines int) { fmt.Fprintln(writer, "dropped", lines) })
	const written, lineBytes = 10_000, 1000
	for i := range written {
		fmt.Fprintln(queue, "line", i, strings.Repeat("x", lineBytes))
	}
	queue.flush(time.Millisecond) // It gives up, since nobody reads yet.
	go func() {
		queue.flush(time.Minute)
		fmt.Fprintln(queue, "line", written)
		queue.flush(time.Minute)
		writer.Close()
	}()

	next, dropped := 0, 0
	for lines := bufio.NewScanner(reader); lines.Scan(); {
		var word string
		var number int
		if _, err := fmt.Sscan(lines.Text(), &word, &number); err != nil {
			t.Fatal(err)
		}
		switch {
		case word == "dropped":
			next += number
			dropped += number
		case number == next:
			next++
		default:
			t.Fatalf("line %d comes where line %d should", number, next)
		}
	}
	if kept := written - dropped; next != written+1 || kept*lineBytes > 3*maxQueuedBytes || queue.allDropped.Load() != int64(dropped) {
		t.Errorf("%d lines are accounted for, of which %d were told as dropped and %d counted", next, dropped, queue.allDropped.Load())
	}
}
