package files

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

var errMismatch = errors.New("the tree does not have the size and the entries that were recorded for it")

// Open gives a stored tree. Every byte is checked against the tree's digest before it is passed on,
// and there are never more bytes or entries than the tree says.
func (r Remote) Open(ctx context.Context, tree events.Tree) filetree.Source {
	return func(sink filetree.Sink) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		top, err := r.root(ctx, tree)
		if err != nil {
			return err
		}
		return r.pass(ctx, tree, top, r.stream(ctx, tree, r.listed(ctx, tree, top)), 0, tree.Size, sink)
	}
}

// OpenPart is Open for the entries that lie between two offsets, as Range counts them.
func (r Remote) OpenPart(ctx context.Context, tree events.Tree, from, to int64) filetree.Source {
	if from == 0 && to == tree.Size {
		return r.Open(ctx, tree)
	}
	return func(sink filetree.Sink) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		top, err := r.root(ctx, tree)
		if err != nil {
			return err
		}
		content, err := r.Range(ctx, tree, from, to-from)
		if err != nil {
			return err
		}
		return r.pass(ctx, tree, top, content, from, to, sink)
	}
}

// pass gives the sink the entries between two offsets, whose bytes are the content.
func (r Remote) pass(ctx context.Context, tree events.Tree, top root, content io.Reader, from, to int64, sink filetree.Sink) error {
	var end int64
	return r.entries(ctx, tree, top, func(entry filetree.Entry) error {
		end += entry.Size
		if end-entry.Size < from || end > to {
			return nil
		}
		file := &io.LimitedReader{R: content, N: entry.Size}
		if err := sink(entry, file); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, file); err != nil || file.N == 0 {
			return err
		}
		return errMismatch
	})
}

// List visits a stored tree's entries, and fetches no contents.
func (r Remote) List(ctx context.Context, tree events.Tree, visit func(filetree.Entry) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	top, err := r.root(ctx, tree)
	if err != nil {
		return err
	}
	return r.entries(ctx, tree, top, visit)
}

// Blobs visits every blob of a stored tree, some perhaps more than once. It fetches only the root and the list, and
// visits each of their blobs before it fetches that. The root comes with the size 0.
func (r Remote) Blobs(ctx context.Context, tree events.Tree, visit func(Blob) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := visit(Blob{Digest: tree.Digest}); err != nil {
		return err
	}
	top, err := r.root(ctx, tree)
	if err != nil {
		return err
	}
	for _, blob := range slices.Concat(top.Index, top.List) {
		if err := visit(blob); err != nil {
			return err
		}
	}
	for blob, err := range r.listed(ctx, tree, top) {
		if err == nil {
			err = visit(blob)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r Remote) root(ctx context.Context, tree events.Tree) (top root, err error) {
	data, err := r.fetch(ctx, tree, []Blob{{Digest: tree.Digest}})
	if err != nil {
		return top, err
	}
	invalid := func(blob Blob) bool { return !blob.valid() }
	if json.Unmarshal(data, &top) != nil || top.Format != format || slices.ContainsFunc(slices.Concat(top.Index, top.List), invalid) {
		return top, fmt.Errorf("%s is not the root of a tree of format %d", tree.Digest, format)
	}
	seen := map[string]bool{}
	for _, blob := range top.Index {
		if seen[blob.Digest] {
			return top, errors.New("the tree's index has a blob twice")
		}
		seen[blob.Digest] = true
	}
	return top, nil
}

func (r Remote) entries(ctx context.Context, tree events.Tree, top root, visit func(filetree.Entry) error) error {
	sizeLeft, entriesLeft := tree.Size, tree.Entries
	for line, err := range r.lines(ctx, tree, top.Index) {
		if err != nil {
			return err
		}
		entry, err := parseEntry(line)
		if err != nil {
			return err
		}
		if entry.Size > sizeLeft || entriesLeft <= 0 {
			return errMismatch
		}
		sizeLeft, entriesLeft = sizeLeft-entry.Size, entriesLeft-1
		if err := visit(entry); err != nil {
			return err
		}
	}
	if sizeLeft != 0 || entriesLeft != 0 {
		return errMismatch
	}
	return nil
}

// listed yields the blobs of content. They have as many bytes as the tree says.
func (r Remote) listed(ctx context.Context, tree events.Tree, top root) iter.Seq2[Blob, error] {
	return func(yield func(Blob, error) bool) {
		// Save never makes more lines, and without a bound a few blobs could stand for hours of work.
		left, linesLeft := tree.Size, 2*int64(tree.Entries)+tree.Size/groupBytes+1
		for line, err := range r.lines(ctx, tree, top.List) {
			var blob Blob
			if err == nil {
				blob, err = parseBlob(line)
			}
			left -= int64(blob.Size)
			linesLeft--
			switch {
			case err != nil:
			case left < 0:
				err = errMismatch
			case linesLeft < 0:
				err = errors.New("the tree's contents are cut into too many blobs")
			}
			if !yield(blob, err) || err != nil {
				return
			}
		}
		if left > 0 {
			yield(Blob{}, errMismatch)
		}
	}
}

func (r Remote) lines(ctx context.Context, tree events.Tree, blobs []Blob) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		// A Scanner would pass off the part of a line before a failed read as a whole line.
		text := bufio.NewReaderSize(r.stream(ctx, tree, each(blobs)), 8*filetree.MaxPathBytes)
		for {
			line, err := text.ReadSlice('\n')
			switch {
			case errors.Is(err, io.EOF) && len(line) == 0:
				return
			case errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull):
				yield("", malformed(string(line)))
				return
			case err != nil:
				yield("", err)
				return
			case !yield(string(line[:len(line)-1]), nil):
				return
			}
		}
	}
}
