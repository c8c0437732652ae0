// Package image is the cache of OCI images that all cells on a machine share.
//
//	blobs/DIGEST          a layer as it was pulled or loaded
//	names/HASH            what a name stands for, written after its blobs
//	layers/IDMAP/CHAIN    a layer unpacked on top of those beneath it
//	locks/
//
// Everything is made under a lock, synced and renamed into place, so what exists
// is whole, and what a crash left half made is overwritten by the next try.
package image

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cellactor/cellactor/internal/cell/filelock"
)

const (
	// maxLayers stays under the 500 that overlayfs can stack.
	maxLayers      = 490
	maxConfigBytes = 8 << 20
	unfinished     = ".part"
)

// A record is an image whose blobs are all stored.
type record struct {
	// ID is what a container's status shows.
	ID     string    `json:"id"`
	Loaded bool      `json:"loaded,omitempty"`
	Config v1.Config `json:"config"`
	Layers []layer   `json:"layers"`
	// Proofs stand for the logins that have pulled a private image. A public one
	// has none. Only the record under the image's ID is kept up to date.
	Proofs []string `json:"proofs,omitempty"`
}

type layer struct {
	Blob v1.Hash `json:"blob"`
	// DiffID is the digest of the blob once it is uncompressed.
	DiffID v1.Hash `json:"diffID"`
}

// newRecord checks an image's configuration. The caller fills in the blobs.
func newRecord(id string, image v1.Image, layers int) (record, error) {
	config, err := image.ConfigFile()
	switch {
	case err != nil:
		return record{}, fmt.Errorf("read the image's configuration: %w", err)
	case config.OS != "" && config.OS != "linux":
		return record{}, fmt.Errorf("the image is for %q, not for Linux", config.OS)
	case layers > maxLayers:
		return record{}, fmt.Errorf("the image has %d layers; the limit is %d", layers, maxLayers)
	case layers != len(config.RootFS.DiffIDs):
		return record{}, fmt.Errorf("this is not a container image: it has %d layers, and its configuration lists %d", layers, len(config.RootFS.DiffIDs))
	}
	r := record{ID: id, Config: config.Config}
	for _, diffID := range config.RootFS.DiffIDs {
		r.Layers = append(r.Layers, layer{DiffID: diffID})
	}
	return r, nil
}

// A store is the part of the cache that needs no privileges.
type store struct{ dir string }

func openStore(dir string) (store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return store{}, err
	}
	for _, part := range []string{"blobs", "names", "layers", "locks"} {
		// Private, because layers hold setuid programs.
		if err := os.MkdirAll(filepath.Join(dir, part), 0o700); err != nil {
			return store{}, fmt.Errorf("open the image cache: %w", err)
		}
	}
	return store{dir}, nil
}

func (s store) blobPath(digest v1.Hash) string { return filepath.Join(s.dir, "blobs", digest.Hex) }

func (s store) namePath(name string) string {
	return filepath.Join(s.dir, "names", fmt.Sprintf("%x", sha256.Sum256([]byte(name))))
}

func (s store) lock(ctx context.Context, path string) (unlock func(), err error) {
	return filelock.Lock(ctx, filepath.Join(s.dir, "locks", filepath.Base(path)))
}

// once calls create unless path exists, or comes to while another holds its lock.
func (s store) once(ctx context.Context, path string, create func() error) error {
	if exists(path) {
		return nil
	}
	unlock, err := s.lock(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()
	if exists(path) {
		return nil
	}
	return create()
}

// lookUp takes a damaged record to be absent, so that a pull mends it.
func (s store) lookUp(name string) (record, bool) {
	var r record
	text, err := os.ReadFile(s.namePath(name))
	if err != nil || json.Unmarshal(text, &r) != nil {
		return record{}, false
	}
	for _, l := range r.Layers {
		if !exists(s.blobPath(l.Blob)) {
			return record{}, false
		}
	}
	return r, true
}

func (s store) putName(ctx context.Context, name string, r record) error {
	path := s.namePath(name)
	unlock, err := s.lock(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()
	return writeWhole(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(r) })
}

func (s store) putBlob(ctx context.Context, digest v1.Hash, open func() (io.ReadCloser, error)) error {
	path := s.blobPath(digest)
	return s.once(ctx, path, func() error {
		content, err := open()
		if err != nil {
			return err
		}
		defer content.Close()
		return writeWhole(path, func(w io.Writer) error {
			return verify(ctx, content, digest, func(r io.Reader) error {
				_, err := io.Copy(w, r)
				return err
			})
		})
	})
}

// verify lets use read from content, and fails unless all of it has the digest.
func verify(ctx context.Context, content io.Reader, want v1.Hash, use func(io.Reader) error) error {
	hash, err := v1.Hasher(want.Algorithm)
	if err != nil {
		return err
	}
	content = io.TeeReader(interruptible{ctx, content}, hash)
	if err := use(content); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, content); err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", hash.Sum(nil)); got != want.Hex {
		return fmt.Errorf("its content has the digest %s:%s, not %s", want.Algorithm, got, want)
	}
	return nil
}

type interruptible struct {
	ctx    context.Context
	reader io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.reader.Read(p)
}

func writeWhole(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path+unfinished, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
