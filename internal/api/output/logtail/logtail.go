// Package logtail keeps an agent's or a shim's log short, and gives its end, which
// is kept when a cell is lost.
package logtail

import (
	"io"
	"os"
	"regexp"
	"strings"
)

const (
	// MaxBytes bounds a tail.
	MaxBytes = 4 << 10
	// maxCrashBytes allows for the stacks of a few thousand goroutines.
	maxCrashBytes = 4 << 20
)

// Of gives the last lines of a file, as far as it can be read.
func Of(path string) string { return Clip(string(Bytes(path, MaxBytes+1))) }

// Clip gives the last lines of a text, in memory of their own.
func Clip(text string) string {
	if len(text) > MaxBytes {
		text = text[len(text)-MaxBytes-1:]
		if _, lines, _ := strings.Cut(text, "\n"); strings.TrimSpace(lines) != "" {
			text = lines
		} else {
			text = text[1:]
		}
	}
	return strings.Clone(strings.ToValidUTF8(text, ""))
}

var crash = regexp.MustCompile(`(?m)^(panic: |fatal error: |SIG[A-Z]+: )`)

// OfCrashed is Of for a program that is never restarted. If Go's runtime has ended it,
// the tail stops soon after the cause, which the stacks would otherwise push out.
func OfCrashed(path string) string {
	text := Bytes(path, maxCrashBytes)
	if at := crash.FindIndex(text); at != nil && len(text) > at[0]+MaxBytes/2 {
		lines := string(text[:at[0]+MaxBytes/2])
		return Clip(lines[:max(strings.LastIndexByte(lines, '\n')+1, at[0]+MaxBytes/4)] + "…\n")
	}
	return Clip(string(text))
}

// Bytes gives as much of a file's last bytes as can be read.
func Bytes(path string, size int64) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	_, _ = file.Seek(-size, io.SeekEnd) // a shorter file is read from its start
	text, _ := io.ReadAll(io.LimitReader(file, size))
	return text
}
