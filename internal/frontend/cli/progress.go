package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	// A wait shorter than one tick shows nothing.
	progressTick = 250 * time.Millisecond
	clearLine    = "\r\x1b[K"
)

// Progress is one line that says what a long wait is waiting for, and for how
// long. It shows only on a terminal.
type Progress struct {
	// terminal is nil if there is none.
	terminal *os.File
	began    time.Time

	mu    sync.Mutex
	text  string
	timer *time.Timer
	drawn bool
}

// NewProgress makes a line on w, which is usually standard error.
func NewProgress(w io.Writer) *Progress {
	p := &Progress{began: time.Now()}
	if isTerminal(w) && os.Getenv("TERM") != "dumb" {
		p.terminal = w.(*os.File)
	}
	return p
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// Set replaces the line's text.
func (p *Progress) Set(format string, args ...any) {
	if p.terminal == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.text = printable(fmt.Sprintf(format, args...))
	if p.timer == nil {
		p.timer = time.AfterFunc(progressTick, p.draw)
	}
}

// Clear removes the line until the next Set. Call it before printing.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
	}
	if p.drawn {
		fmt.Fprint(p.terminal, clearLine)
	}
	p.timer, p.drawn = nil, false
}

func (p *Progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return
	}
	line := []rune(fmt.Sprintf("[%s] %s", time.Since(p.began).Truncate(time.Second), p.text))
	// A line that wraps cannot be cleared.
	if width, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && width > 0 && len(line) >= width {
		line = line[:width-1]
	}
	fmt.Fprint(p.terminal, clearLine+string(line))
	p.drawn = true
	p.timer.Reset(progressTick)
}
