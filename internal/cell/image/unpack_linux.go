package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/moby/go-archive"
	"github.com/moby/go-archive/compression"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/cell/overlay"
)

// unpack gives a directory for each layer. What a layer unpacks to depends on
// those beneath it, whose symlinks it may write through and whose files it may
// link to, so a directory is named after the whole chain.
func (c *Cache) unpack(ctx context.Context, layers []layer) ([]string, error) {
	var dirs []string
	chain := ""
	for i, l := range layers {
		chain = fmt.Sprintf("%x", sha256.Sum256([]byte(chain+" "+l.DiffID.String())))
		dir := filepath.Join(c.dir, "layers", c.ids.Fingerprint(), chain)
		if err := c.once(ctx, dir, func() error { return c.unpackLayer(ctx, l, dirs, dir) }); err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

// unpackLayer writes through an overlay, so that the kernel makes the whiteouts
// in its own format, and a layer cannot forge overlayfs's attributes.
func (c *Cache) unpackLayer(ctx context.Context, l layer, beneath []string, dir string) error {
	scratch := dir + unfinished
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	mount, err := overlay.New(scratch, beneath, c.ids.Rootless())
	if err != nil {
		return err
	}
	if err := errors.Join(c.apply(ctx, l, mount.Root), mount.Unmount()); err != nil {
		return err
	}
	if err := syncFilesystem(scratch); err != nil {
		return err
	}
	return os.Rename(mount.Changes, dir)
}

func (c *Cache) apply(ctx context.Context, l layer, root string) error {
	blob, err := os.Open(c.blobPath(l.Blob))
	if err != nil {
		return err
	}
	defer blob.Close()
	plain, err := compression.DecompressStream(blob)
	if err != nil {
		return err
	}
	defer plain.Close()
	return verify(ctx, plain, l.DiffID, func(r io.Reader) error {
		_, err := archive.UnpackLayer(root, r, &archive.TarOptions{
			InUserNS: c.ids.Rootless(), NoLchown: c.ids.Single(), BestEffortXattrs: true,
		})
		return err
	})
}

func syncFilesystem(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
