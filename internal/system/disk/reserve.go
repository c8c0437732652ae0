package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

const (
	// A reserve is kept in pieces, so that giving up one frees an inode too.
	pieceBytes = 1 << 20
	// workingBytes and workingInodes are what the log needs free for its next writes.
	workingBytes  = 4 << 20
	workingInodes = 8
	// An owner's share covers the commits that delete a pod, or end a cell.
	bytesPerOwner          = 8 << 10
	minReserve, maxReserve = 8 << 20, 64 << 20
)

// A Reserve is disk space that is taken ahead, in files, so that nothing else can have it.
// It is not safe for concurrent use.
type Reserve struct {
	dir    string
	pieces int
}

// OpenReserve finds the pieces that a directory has, and makes none.
func OpenReserve(dir string) (*Reserve, error) {
	r := &Reserve{dir: dir}
	for {
		_, err := os.Stat(r.piece(r.pieces))
		if errors.Is(err, fs.ErrNotExist) {
			return r, nil
		}
		if err != nil {
			return nil, fmt.Errorf("look at the log's reserve: %w", err)
		}
		r.pieces++
	}
}

func (r *Reserve) piece(number int) string { return filepath.Join(r.dir, strconv.Itoa(number)) }

// Bytes is how much is left.
func (r *Reserve) Bytes() int64 { return int64(r.pieces) * pieceBytes }

// ReserveFor is the size that lets the log end so many pods and nodes on a full disk.
func (s Space) ReserveFor(owners int) int64 {
	return min(max(s.Size/20, minReserve), maxReserve) + min(int64(owners)*bytesPerOwner, s.Size/4)
}

// Writable reports whether the log has room for its next writes.
func (s Space) Writable() bool {
	return s.Free >= workingBytes/2 && (s.Inodes == 0 || s.FreeInodes >= workingInodes)
}

// Resize brings the reserve to a size, as far as that leaves the log room to work in.
func (r *Reserve) Resize(size int64, space Space) error {
	for r.Bytes() >= size+pieceBytes {
		if err := r.release(); err != nil {
			return err
		}
	}
	for r.Bytes() < size && space.Free > 2*workingBytes && !space.ShortOfInodes() {
		if err := r.grow(); err != nil {
			return fmt.Errorf("set aside the log's reserve: %w", err)
		}
		space.Free -= pieceBytes
	}
	return nil
}

// Draw gives up as much as the log needs for its next writes, if there is that much.
func (r *Reserve) Draw(space Space) error {
	for r.pieces > 0 && (space.Free < workingBytes || !space.Writable()) {
		if err := r.release(); err != nil {
			return err
		}
		space.Free += pieceBytes
		space.FreeInodes++
	}
	return nil
}

func (r *Reserve) grow() error {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(r.piece(r.pieces), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(allocate(file, pieceBytes), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	r.pieces++
	return nil
}

func (r *Reserve) release() error {
	if err := os.RemoveAll(r.piece(r.pieces - 1)); err != nil {
		return fmt.Errorf("draw on the log's reserve: %w", err)
	}
	r.pieces--
	return nil
}
