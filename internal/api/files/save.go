package files

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// Where a blob ends depends only on the entry before it, so a change to one file leaves the other blobs as they were.
const (
	// groupBytes is the mean size of a blob of small files. A file of this size has blobs of its own.
	groupBytes = 32 << 10
	// The first earlyBytes of a tree are in smaller groups, or one change would be a large part of a small project.
	earlyBytes, earlyGroupBytes = 1 << 20, 4 << 10
	// groupLines is the mean number of lines in a blob of the index.
	groupLines = 256
	// A file under minPlaced or with a path over maxPlacePath gets no Place. That bounds the places of one put.
	minPlaced, maxPlacePath = 1 << 10, 1 << 10
)

// Save stores a tree in a scope, and sends only the blobs that the scope lacks. It may read the source twice.
func (r Remote) Save(ctx context.Context, scope string, source filetree.Source) (tree events.Tree, err error) {
	r.transfer = uint16(rand.Uint32())
	// A blob that the scope had when it was offered may be collected before the seal.
	for range 2 {
		if tree, err = r.write(ctx, scope, source); err != nil {
			return events.Tree{}, err
		}
		_, err = r.Call(ctx, Request{Op: Seal, Scope: scope, Tree: tree})
		if commands.CodeOf(err) != commands.Conflict {
			break
		}
	}
	if err != nil {
		return events.Tree{}, err
	}
	return tree, nil
}

func (r Remote) write(ctx context.Context, scope string, source filetree.Source) (events.Tree, error) {
	w := &writer{remote: r, tree: events.Tree{Scope: scope}, recent: map[Blob]bool{}, places: map[Blob][]Place{}}
	w.sends, w.ctx = errgroup.WithContext(ctx)
	w.sends.SetLimit(inFlight)
	top := root{Format: format}
	w.index = cutter{writer: w, take: w.hold, onBlob: func(blob Blob) { top.Index = append(top.Index, blob) }}
	w.list = cutter{writer: w, take: w.hold, onBlob: func(blob Blob) { top.List = append(top.List, blob) }}
	w.content = cutter{writer: w, take: w.queueContent, onBlob: func(blob Blob) { w.list.addLine(listLine(blob)) }}
	err := source(w.add)
	if err == nil {
		w.content.cut()
		w.list.cut()
		w.index.cut()
		err = w.finish(top)
	}
	if failed := w.sends.Wait(); failed != nil {
		return w.tree, failed
	}
	return w.tree, err
}

// A writer turns entries into blobs, and sends those in batches.
type writer struct {
	remote               Remote
	tree                 events.Tree
	index, list, content cutter

	// ctx ends when a send has failed.
	ctx    context.Context
	sends  *errgroup.Group
	blobs  []Blob
	parts  [][]byte
	places map[Blob][]Place
	// held has the blobs of the index and the list that are yet to be queued.
	held      [][]byte
	heldBytes int
	// recent keeps a blob that repeats, such as a run of zeros, from being sent in several batches at once.
	recent map[Blob]bool
}

func (w *writer) add(entry filetree.Entry, content io.Reader) error {
	w.tree.Entries++
	w.tree.Size += entry.Size
	switch limit := w.remote.MaxSize; {
	case w.tree.Entries > filetree.MaxEntries:
		return filetree.ErrTooMany
	case limit > 0 && w.tree.Size > limit:
		return commands.Refuse(commands.TooLarge, "with %q the files have more than %d bytes, which is files.maxPerPod", entry.Path, limit)
	}
	if err := entry.Check(); err != nil {
		return err
	}
	hash := crc32.ChecksumIEEE([]byte(entry.Path))
	w.index.addLine(indexLine(entry))
	if hash%groupLines == 0 {
		w.index.cut()
	}
	if entry.Size >= groupBytes {
		w.content.cut()
	}
	if err := w.content.addFrom(content, entry.Size, w.locate(content, entry.Size)); err != nil {
		return err
	}
	group := uint32(groupBytes)
	if w.tree.Size <= earlyBytes {
		group = earlyGroupBytes
	}
	if int64(hash/groupLines%group) < entry.Size {
		w.content.cut()
	}
	return w.ctx.Err()
}

func (w *writer) locate(content io.Reader, size int64) string {
	file := filetree.FileOf(content)
	if w.remote.Locate == nil || file == nil || size < minPlaced {
		return ""
	}
	if path := w.remote.Locate(file); len(path) <= maxPlacePath {
		return path
	}
	return ""
}

func (w *writer) finish(top root) error {
	data, err := json.Marshal(top)
	if err != nil {
		return err
	}
	if len(data) > MaxBlob {
		return commands.Refuse(commands.TooLarge, "the names of the files are too many and too long for one tree")
	}
	w.queueHeld()
	w.tree.Digest = w.queue(data).Digest
	w.send()
	return nil
}

// hold sends the index and the list in a few runs. A NATS server loads a block of 8 MB to read one blob,
// so a listing would load the whole tree into its memory if those blobs lay among the contents.
func (w *writer) hold(data []byte) Blob {
	w.held, w.heldBytes = append(w.held, data), w.heldBytes+len(data)
	if w.heldBytes >= 4*MaxBlob {
		w.queueHeld()
	}
	return BlobOf(data)
}

func (w *writer) queueHeld() {
	for _, data := range w.held {
		w.queue(data)
	}
	w.held, w.heldBytes = nil, 0
}

func (w *writer) queueContent(data []byte) Blob {
	blob := w.queue(data)
	if len(w.content.places) > 0 {
		w.places[blob] = w.content.places
	}
	return blob
}

// queue keeps the data until it has been sent.
func (w *writer) queue(data []byte) Blob {
	const maxRecent = 4096
	blob := BlobOf(data)
	if w.recent[blob] {
		w.remote.progress(0, blob.Size)
		return blob
	}
	if len(w.recent) == maxRecent {
		clear(w.recent)
	}
	w.recent[blob] = true
	if len(w.blobs) == MaxBatch || sizeOf(w.blobs)+blob.Size > MaxBlob {
		w.send()
	}
	w.blobs, w.parts = append(w.blobs, blob), append(w.parts, data)
	return blob
}

func (w *writer) send() {
	blobs, parts, places := w.blobs, w.parts, w.places
	w.blobs, w.parts, w.places = nil, nil, map[Blob][]Place{}
	if len(blobs) > 0 {
		w.sends.Go(func() error { return w.remote.store(w.ctx, w.tree.Scope, blobs, parts, places) })
	}
}

// A cutter divides one stream of bytes into blobs.
type cutter struct {
	writer  *writer
	take    func([]byte) Blob
	onBlob  func(Blob)
	pending []byte
	// places are those of pending.
	places []Place
}

func (c *cutter) addLine(line []byte) {
	if len(c.pending)+len(line) > MaxBlob {
		c.cut()
	}
	c.pending = append(c.pending, line...)
}

// addFrom takes a file's content, and its path if that is known.
func (c *cutter) addFrom(content io.Reader, size int64, path string) error {
	for offset := int64(0); offset < size && c.writer.ctx.Err() == nil; {
		had := len(c.pending)
		step := int(min(size-offset, int64(MaxBlob-had)))
		c.pending = slices.Grow(c.pending, step)[:had+step]
		if _, err := io.ReadFull(content, c.pending[had:]); err != nil {
			return err
		}
		if path != "" {
			c.places = append(c.places, Place{At: had, Size: step, File: path, Offset: offset})
		}
		offset += int64(step)
		if len(c.pending) == MaxBlob {
			c.cut()
		}
	}
	return nil
}

func (c *cutter) cut() {
	if len(c.pending) > 0 {
		c.onBlob(c.take(c.pending))
		c.pending, c.places = nil, nil
	}
}
