// Package objects keeps large files in a bucket of JetStream's object store.
package objects

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/system/streams"
)

const (
	chunkBytes = 64 << 10
	// abandonedAfter is how long a write can be silent and still be under way.
	abandonedAfter = time.Minute
)

// StreamOf names the stream that holds a bucket.
func StreamOf(bucket string) string { return "OBJ_" + bucket }

// A Bucket takes one write at a time, and any number of reads.
type Bucket struct {
	js        jetstream.JetStream
	name      string
	store     jetstream.ObjectStore
	stream    jetstream.Stream
	callLimit time.Duration
}

// Open makes the bucket if there is none. It refuses one whose settings could lose files.
func Open(ctx context.Context, js jetstream.JetStream, name, description string, replicas int) (*Bucket, error) {
	b := &Bucket{js: js, name: name, callLimit: streams.CallLimit(replicas)}
	if err := b.open(ctx, jetstream.ObjectStoreConfig{Bucket: name, Description: description, Replicas: replicas}); err != nil {
		return nil, fmt.Errorf("open the stream %s: %w", StreamOf(name), err)
	}
	return b, nil
}

func (b *Bucket) open(ctx context.Context, config jetstream.ObjectStoreConfig) (err error) {
	_, err = b.js.ObjectStore(ctx, b.name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		_, err = b.js.CreateObjectStore(ctx, config)
	}
	if err != nil && !errors.Is(err, jetstream.ErrBucketExists) { // Another controller was quicker.
		return err
	}
	if b.stream, err = b.js.Stream(ctx, StreamOf(b.name)); err != nil {
		return err
	}
	has := b.stream.CachedInfo().Config
	if has.AllowDirect { // A replica that is behind would say that a new file is not there.
		has.AllowDirect = false
		if b.stream, err = b.js.UpdateStream(ctx, has); err != nil {
			return err
		}
	}
	has.AllowRollup = false // That is how a file's description is replaced.
	if err := streams.CheckLasting(has, jetstream.StreamConfig{Subjects: has.Subjects, Replicas: config.Replicas}); err != nil {
		return err
	}
	b.store, err = b.js.ObjectStore(ctx, b.name)
	return err
}

// Put stores a file whole or not at all. It is read back to accept, which gives its
// name or refuses it. A file of that name is replaced.
func (b *Bucket) Put(ctx context.Context, content io.Reader, accept func(*io.SectionReader) (name string, err error)) (err error) {
	meta := jetstream.ObjectMeta{Name: "partial-" + rand.Text(), Opts: &jetstream.ObjectMetaOptions{ChunkSize: chunkBytes}}
	partial := meta.Name
	if _, err := b.store.Put(ctx, meta, fullChunks{content}); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = b.store.Delete(ctx, partial) // Sweep finds one that is left.
		}
	}()
	stored, err := b.Get(ctx, partial)
	if err != nil {
		return err
	}
	if meta.Name, err = accept(stored); err != nil {
		return err
	}
	if err := b.store.Delete(ctx, meta.Name); err != nil && !errors.Is(err, jetstream.ErrObjectNotFound) {
		return err
	}
	return b.store.UpdateMeta(ctx, partial, meta)
}

// fullChunks makes all chunks but the last the same size, so that an offset says which has it.
type fullChunks struct{ io.Reader }

func (f fullChunks) Read(chunk []byte) (n int, err error) {
	for n < len(chunk) && err == nil {
		var more int
		more, err = f.Reader.Read(chunk[n:])
		n += more
	}
	return n, err
}

// Get opens a file, for as long as ctx lasts. The error for one that is not there is fs.ErrNotExist.
func (b *Bucket) Get(ctx context.Context, name string) (*io.SectionReader, error) {
	call, cancel := context.WithTimeout(ctx, b.callLimit)
	defer cancel()
	info, err := b.store.GetInfo(call, name)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, fs.ErrNotExist
	}
	if err != nil {
		return nil, err
	}
	r := &reader{ctx: ctx, bucket: b, subject: b.chunksOf(info.NUID), held: -1}
	first, err := b.stream.GetMsg(call, 1, jetstream.WithGetMsgSubject(r.subject))
	if err != nil {
		return nil, damageIf(err)
	}
	r.first = first.Sequence
	return io.NewSectionReader(r, 0, int64(info.Size)), nil
}

func (b *Bucket) chunksOf(id string) string { return "$O." + b.name + ".C." + id }

// Sweep removes the files that are not wanted, and what writes that were cut short have left.
func (b *Bucket) Sweep(ctx context.Context, wanted func(name string) bool) error {
	// A handle of its own, because Info writes to the one that it is called on.
	stream, err := b.js.Stream(ctx, StreamOf(b.name))
	if err != nil {
		return err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(b.chunksOf(">")))
	if err != nil || len(info.State.Subjects) == 0 {
		return err
	}
	files, err := b.store.List(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoObjectsFound) {
		return err
	}
	unowned, abandoned := info.State.Subjects, info.TimeStamp.Add(-abandonedAfter)
	for _, file := range files {
		delete(unowned, b.chunksOf(file.NUID))
		if !wanted(file.Name) && file.ModTime.Before(abandoned) {
			if err := b.store.Delete(ctx, file.Name); err != nil {
				return err
			}
		}
	}
	for subject := range unowned {
		last, err := stream.GetLastMsgForSubject(ctx, subject)
		if err == nil && last.Time.Before(abandoned) {
			err = stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
