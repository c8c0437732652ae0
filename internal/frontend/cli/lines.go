package cli

import (
	"bytes"
	"io"
	"sync"
)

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

// finish writes a last line that lacks its line end.
func (w *lineWriter) finish() (err error) {
	if len(w.held) > 0 || w.midLine {
		_, err = w.Write([]byte{'\n'})
	}
	return err
}
