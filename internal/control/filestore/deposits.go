package filestore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
)

const (
	// maxDepositParts keeps the links within one message.
	maxDepositParts    = 64
	sweepDepositsEvery = time.Hour
)

// depositParts have room for a pod's files, and one part more for its output.
func (s *Store) depositParts() int {
	return int(min((s.MaxPerPod+files.DepositPart-1)/files.DepositPart+1, maxDepositParts))
}

func (s *Store) depositLinks(ctx context.Context, node string) (links []files.Link, err error) {
	bucket, has := s.bucket.(Depository)
	for part := 0; has && part < s.depositParts(); part++ {
		link, err := bucket.DepositLink(ctx, node, part)
		if err != nil {
			return nil, err
		}
		links = append(links, link)
	}
	return links, nil
}

// HasDeposit reports whether a node has left a journal.
func (s *Store) HasDeposit(ctx context.Context, node string) (bool, error) {
	bucket, has := s.bucket.(Depository)
	if !has {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	first, err := bucket.OpenDeposit(ctx, node, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, first.Close()
}

// ReadDeposit gives a node's journal, which is empty if there is none. It reports whether there is one.
func (s *Store) ReadDeposit(ctx context.Context, node string, read func(io.Reader) error) (found bool, err error) {
	bucket, has := s.bucket.(Depository)
	if !has {
		return false, nil
	}
	parts := &partReader{parts: s.depositParts(), open: func(part int) (io.ReadCloser, error) { return bucket.OpenDeposit(ctx, node, part) }}
	defer parts.close()
	err = read(parts)
	return parts.next > 0, err
}

// DeleteDeposit is for a node whose machine is gone.
func (s *Store) DeleteDeposit(ctx context.Context, node string) error {
	if bucket, has := s.bucket.(Depository); has {
		return bucket.DeleteDeposit(ctx, node, s.depositParts())
	}
	return nil
}

// sweepDeposits deletes what a termination has failed to, and what a link has been used for since.
func (s *Store) sweepDeposits(ctx context.Context) error {
	bucket, has := s.bucket.(Depository)
	if !has || time.Since(s.depositsSweptAt) < sweepDepositsEvery {
		return nil
	}
	s.depositsSweptAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	nodes, err := bucket.Depositors(ctx)
	for _, node := range nodes {
		if fold := s.Entities.Nodes.Get(events.NodeKey(node)); fold.Quarantine == "" && (!fold.State.Exists() || fold.State.Terminated) {
			err = errors.Join(err, bucket.DeleteDeposit(ctx, node, maxDepositParts))
		}
	}
	return err
}

// A partReader opens each part only when it comes to it, since a connection that waited for long would be closed.
type partReader struct {
	open        func(part int) (io.ReadCloser, error)
	next, parts int
	current     io.ReadCloser
}

func (r *partReader) Read(into []byte) (int, error) {
	if r.current == nil {
		if r.next == r.parts {
			return 0, io.EOF
		}
		part, err := r.open(r.next)
		if errors.Is(err, fs.ErrNotExist) {
			return 0, io.EOF
		}
		if err != nil {
			return 0, err
		}
		r.current, r.next = part, r.next+1
	}
	n, err := r.current.Read(into)
	if errors.Is(err, io.EOF) {
		r.close()
		return n, nil
	}
	return n, err
}

func (r *partReader) close() {
	if r.current != nil {
		r.current.Close()
		r.current = nil
	}
}
