// Package lines shows a container's output as the flags of kubectl logs ask.
package lines

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/cellactor/cellactor/client"
)

// timestampLayout is the kubelet's.
const timestampLayout = "2006-01-02T15:04:05.000000000Z07:00"

const maxPiece = 64 << 10

// A Style picks and adorns lines of output. A line's time is that of its
// first byte.
type Style struct {
	Since      time.Time
	Timestamps bool
	Prefix     string
	// Limit, if not 0, counts timestamps but not prefixes, as kubectl does.
	Limit int64
}

// Apply gives the output in the style.
func (s Style) Apply(output iter.Seq2[client.Output, error]) iter.Seq2[client.Output, error] {
	if s == (Style{}) {
		return output
	}
	return func(yield func(client.Output, error) bool) {
		styler := styler{Style: s}
		for piece, err := range output {
			var styled []byte
			for line := range bytes.Lines(piece.Data) {
				styled = styler.append(styled, line, piece.Time)
				if len(styled) >= maxPiece { // Short lines can grow a hundredfold.
					if !yield(client.Output{Data: styled, Cut: piece.Cut, Lost: piece.Lost}, nil) {
						return
					}
					styled, piece.Cut, piece.Lost = nil, 0, ""
				}
			}
			piece.Data = styled
			if !yield(piece, err) || styler.isFull() {
				return
			}
		}
	}
}

type styler struct {
	Style
	midLine, tooOld bool
	written         int64
}

func (s *styler) isFull() bool { return s.Limit > 0 && s.written >= s.Limit }

// append takes a line, or a part of one.
func (s *styler) append(out, text []byte, at time.Time) []byte {
	begins := !s.midLine
	s.midLine = text[len(text)-1] != '\n'
	if begins {
		s.tooOld = at.Before(s.Since)
	}
	if s.tooOld || s.isFull() {
		return out
	}
	if begins {
		out = append(out, s.Prefix...)
	}
	start := len(out)
	if begins && s.Timestamps {
		out = append(at.UTC().AppendFormat(out, timestampLayout), ' ')
	}
	out = append(out, text...)
	s.written += int64(len(out) - start)
	if s.isFull() {
		out = out[:len(out)-int(s.written-s.Limit)]
	}
	return out
}

// Copy passes a container's bytes on as they are, and tells of cuts on notes.
func Copy(output iter.Seq2[client.Output, error], stdout, stderr, notes io.Writer) error {
	for piece, err := range output {
		if err != nil {
			return err
		}
		if gap := piece.Gap(); gap != "" {
			fmt.Fprintf(notes, "[cellactor: %s]\n", gap)
		}
		w := stdout
		if piece.Stderr {
			w = stderr
		}
		if _, err := w.Write(piece.Data); err != nil {
			return err
		}
	}
	return nil
}

// ErrNotWhole comes after all that there is of an output with a gap.
var ErrNotWhole = errors.New("the stream is not whole, since some output was dropped")

// Whole ends with ErrNotWhole if the output has a gap, for a reader who expects every byte.
func Whole(output iter.Seq2[client.Output, error]) iter.Seq2[client.Output, error] {
	return func(yield func(client.Output, error) bool) {
		whole := true
		for piece, err := range output {
			whole = whole && piece.Gap() == ""
			if !yield(piece, err) || err != nil {
				return
			}
		}
		if !whole {
			yield(client.Output{}, ErrNotWhole)
		}
	}
}
