// Package backup is the format of a backup: a tar of the keys and of JetStream's snapshots,
// which keep every sequence, encrypted with age.
package backup

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/system/filetree"
)

const (
	format   = 1
	headName = "backup.json"
	// maxEntry is above a snapshot's largest chunk.
	maxEntry = 2 << 20
)

// A Head is the first entry.
type Head struct {
	Format  int       `json:"v"`
	TakenAt time.Time `json:"takenAt"`
	// Keys are by their files' names.
	Keys    map[string][]byte `json:"keys"`
	Streams []string          `json:"streams"`
}

// Write puts out the head and then its streams, in order. It is not encrypted.
func Write(ctx context.Context, conn *nats.Conn, head Head, out io.Writer) error {
	head.Format = format
	entries := tar.NewWriter(out)
	put := func(name string, data []byte) error {
		err := entries.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: 0o600, ModTime: head.TakenAt})
		if err == nil {
			_, err = entries.Write(data)
		}
		return err
	}
	text, err := json.Marshal(head)
	if err == nil {
		err = put(headName, text)
	}
	if err != nil {
		return err
	}
	for _, stream := range head.Streams {
		part := -1
		err := snapshot(ctx, conn, stream, func(data []byte) error {
			part++
			return put(partName(stream, part), data)
		})
		if err != nil {
			return fmt.Errorf("take a snapshot of %s: %w", stream, err)
		}
	}
	return entries.Close()
}

// partName is for a stream's description, as part 0, or a chunk of its snapshot.
func partName(stream string, part int) string { return fmt.Sprintf("%s/%08d", stream, part) }

// A Reader reads what Write wrote.
type Reader struct {
	Head
	in      io.Reader
	entries *tar.Reader
	// name and data are the entry in hand. There is none at the end.
	name string
	data []byte
}

// Open reads the head.
func Open(in io.Reader) (*Reader, error) {
	r := &Reader{in: in, entries: tar.NewReader(filetree.Endless(in, io.ErrUnexpectedEOF))}
	switch err := r.advance(); {
	case err != nil:
		return nil, err
	case r.name != headName || json.Unmarshal(r.data, &r.Head) != nil:
		return nil, errors.New("it is not a backup of cellactor's")
	case r.Format != format:
		return nil, fmt.Errorf("it has format %d, and this build reads format %d", r.Format, format)
	}
	return r, r.advance()
}

func (r *Reader) advance() error {
	header, err := r.entries.Next()
	r.name, r.data = "", nil
	switch {
	case errors.Is(err, io.EOF):
		_, err = io.Copy(io.Discard, r.in) // Only the very end of an encrypted file shows that it is whole.
	case err == nil && header.Size > maxEntry:
		err = fmt.Errorf("the entry %q is too large", header.Name)
	case err == nil:
		r.name = header.Name
		r.data, err = io.ReadAll(r.entries)
	}
	if err != nil {
		return fmt.Errorf("it is damaged or cut short: %w", err)
	}
	return nil
}

// RestoreStreams makes the backup's streams on a server that has none of them.
func (r *Reader) RestoreStreams(ctx context.Context, conn *nats.Conn, replicas int) error {
	for _, stream := range r.Streams {
		if r.name != partName(stream, 0) || strings.ContainsAny(stream, ".*> ") {
			return fmt.Errorf("it lacks the stream %q", stream)
		}
		part := 0
		err := restore(ctx, conn, stream, replicas, func() ([]byte, error) {
			data := r.data
			if r.name != partName(stream, part) {
				return nil, nil
			}
			part++
			return data, r.advance()
		})
		if err != nil {
			return err
		}
	}
	if r.name != "" {
		return fmt.Errorf("it has the entry %q, which this build does not know", r.name)
	}
	return nil
}

// Copy makes streams, in order, on servers that have none of them.
func Copy(ctx context.Context, from, to *nats.Conn, replicas int, streams ...string) error {
	// The snapshots are buffered in an unlinked file, since a server aborts a snapshot whose reader is slow.
	file, err := os.CreateTemp("", "cellactor-restore-")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := cmp.Or(os.Remove(file.Name()), Write(ctx, from, Head{Streams: streams}, file)); err != nil {
		return err
	}
	copied, err := Open(bufio.NewReader(io.NewSectionReader(file, 0, math.MaxInt64)))
	if err != nil {
		return err
	}
	return copied.RestoreStreams(ctx, to, replicas)
}
