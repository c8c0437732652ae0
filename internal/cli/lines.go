package cli

import (
	"bytes"
	"io"
	"iter"
	"sync"
	"time"

	"github.com/cellactor/cellactor/client"
)

// timestampLayout is the kubelet's.
const timestampLayout = "2006-01-02T15:04:05.000000000Z07:00"

// A lineStyle picks and adorns lines of output. A line's time is that of its
// first byte.
type lineStyle struct {
	since      time.Time
	timestamps bool
	prefix     string
	// limit, if not 0, counts timestamps but not prefixes, as kubectl does.
	limit int64
}

func (s lineStyle) apply(output iter.Seq2[client.Output, error]) iter.Seq2[client.Output, error] {
	if s == (lineStyle{}) {
		return output
	}
	return func(yield func(client.Output, error) bool) {
		styler := styler{lineStyle: s}
		for piece, err := range output {
			var styled []byte
			for line := range bytes.Lines(piece.Data) {
				styled = styler.append(styled, line, piece.Time)
				if len(styled) >= maxHeldBytes { // Short lines can grow a hundredfold.
					if !yield(client.Output{Data: styled, Cut: piece.Cut}, nil) {
						return
					}
					styled, piece.Cut = nil, 0
				}
			}
			if piece.Data = styled; !yield(piece, err) || styler.isFull() {
				return
			}
		}
	}
}

type styler struct {
	lineStyle
	midLine, tooOld bool
	written         int64
}

func (s *styler) isFull() bool { return s.limit > 0 && s.written >= s.limit }

// append takes a line, or a part of one.
func (s *styler) append(out, text []byte, at time.Time) []byte {
	begins := !s.midLine
	s.midLine = text[len(text)-1] != '\n'
	if begins {
		s.tooOld = at.Before(s.since)
	}
	if s.tooOld || s.isFull() {
		return out
	}
	if begins {
		out = append(out, s.prefix...)
	}
	start := len(out)
	if begins && s.timestamps {
		out = append(at.UTC().AppendFormat(out, timestampLayout), ' ')
	}
	out = append(out, text...)
	if s.written += int64(len(out) - start); s.isFull() {
		out = out[:len(out)-int(s.written-s.limit)]
	}
	return out
}

// maxHeldBytes is the longest line that is sure to stay in one piece among others.
const maxHeldBytes = 64 << 10

// A lineWriter is one of several that share a writer, and take turns by lines.
type lineWriter struct {
	turn    *sync.Mutex
	out     io.Writer
	held    []byte
	midLine bool
}

func (w *lineWriter) Write(data []byte) (int, error) {
	w.held = append(w.held, data...)
	end := bytes.LastIndexByte(w.held, '\n') + 1
	if len(w.held)-end > maxHeldBytes {
		end = len(w.held)
	}
	if end == 0 {
		return len(data), nil
	}
	w.turn.Lock()
	defer w.turn.Unlock()
	_, err := w.out.Write(w.held[:end])
	w.midLine = w.held[end-1] != '\n'
	w.held = append(w.held[:0], w.held[end:]...)
	return len(data), err
}

// finish ends a last line that has no end.
func (w *lineWriter) finish() (err error) {
	if len(w.held) > 0 || w.midLine {
		_, err = w.Write([]byte{'\n'})
	}
	return err
}
