package archive

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
)

const (
	// maxLine allows for the largest commit with every character escaped.
	maxLine = 8 << 20
	// maxWindow is the window of zstd's strongest level.
	maxWindow = 128 << 20
)

// Files are exports and archives, read one after another. An export may be
// compressed with gzip or zstd, and be as an editor or a Windows shell saved it.
type Files struct {
	// Paths may have "-", for Stdin.
	Paths []string
	Stdin io.Reader

	read atomic.Int64
}

// Progress gives the bytes that have been read, and the total, which is 0 if it is not known.
func (f *Files) Progress() (read, total int64) {
	for _, path := range f.Paths {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return f.read.Load(), 0
		}
		total += info.Size()
	}
	return f.read.Load(), total
}

// Records implements Source. A file is never followed.
func (f *Files) Records(ctx context.Context, options client.LogOptions) iter.Seq2[events.Record, error] {
	return Sequence(ctx, func(visit func(events.Record) error) error {
		f.read.Store(0)
		for _, path := range f.Paths {
			err := f.readFile(path, func(record events.Record) error {
				if record.Seq <= options.After || !options.Entity.Covers(record.Key) {
					return nil
				}
				return visit(record)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *Files) readFile(path string, visit func(events.Record) error) error {
	raw := f.Stdin
	if path == "-" {
		path = "standard input"
	} else {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		raw = file
	}
	plain, err := decompress(bufio.NewReaderSize(counter{raw, &f.read}, 1<<16))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer plain.Close()
	lines := bufio.NewScanner(transform.NewReader(plain, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 1<<16), maxLine)
	lines.Split(splitLines())
	number, empty := 1, true
	for ; lines.Scan(); number++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		if len(line) == 0 || string(line) == endOfDOSFile {
			continue
		}
		record, err := codec.ParseLine(line)
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", path, number, errors.Join(lines.Err(), err))
		}
		if err := visit(record); err != nil {
			return err
		}
		empty = false
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s, line %d: it is longer than %d MiB, which no commit is", path, number, maxLine>>20)
	case err != nil:
		return fmt.Errorf("%s, line %d: %w", path, number, err)
	case empty:
		return fmt.Errorf("%s has no commit, as an export that failed leaves it", path)
	}
	return nil
}

const endOfDOSFile = "\x1a"

// splitLines ends a line at LF, CR or both.
func splitLines() bufio.SplitFunc {
	afterReturn := false
	return func(data []byte, atEOF bool) (int, []byte, error) {
		skip := 0
		if afterReturn && len(data) > 0 && data[0] == '\n' {
			skip = 1
		}
		line, _, ended := bytes.Cut(data[skip:], []byte("\n"))
		line, _, returned := bytes.Cut(line, []byte("\r"))
		if !ended && !returned && (!atEOF || len(line) == 0) {
			return 0, nil, nil
		}
		afterReturn = returned
		return min(len(data), skip+len(line)+1), line, nil
	}
}

func decompress(raw *bufio.Reader) (io.ReadCloser, error) {
	switch start, _ := raw.Peek(4); {
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		return gzip.NewReader(raw)
	case string(start) == "\x28\xb5\x2f\xfd" || bytes.HasSuffix(start, []byte("\x2a\x4d\x18")):
		decoder, err := zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(raw), nil
}

type counter struct {
	io.Reader
	read *atomic.Int64
}

func (c counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.read.Add(int64(n))
	return n, err
}
