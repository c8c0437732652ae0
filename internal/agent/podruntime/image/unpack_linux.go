package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/moby/go-archive"
	"github.com/moby/go-archive/compression"

	"github.com/cellactor/cellactor/internal/agent/podruntime/overlay"
	"github.com/cellactor/cellactor/internal/agent/podruntime/tree"
	"github.com/cellactor/cellactor/internal/system/durable"
)

// unpack gives a directory for each layer.
func (c *Cache) unpack(ctx context.Context, layers []layer) ([]string, error) {
	var dirs []string
	all := c.dirsOf(layers)
	if len(all) > 0 && !exists(all[len(all)-1]) {
		var sizes []int64
		for _, l := range layers {
			sizes = append(sizes, sizeOf(c.blobPath(l.Blob)))
		}
		c.measure(layers, sizes)
	}
	for i, dir := range all {
		if err := c.once(ctx, dir, func() error { return c.unpackLayer(ctx, layers[i], dirs, dir) }); err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

func (c *Cache) dirsOf(layers []layer) (dirs []string) {
	for _, chain := range chainsOf(layers) {
		dirs = append(dirs, filepath.Join(c.dir, "layers", c.ids.Fingerprint(), chain))
	}
	return dirs
}

// unpackLayer writes through an overlay, so that the kernel makes the whiteouts
// in its own format, and a layer cannot forge overlayfs's attributes.
func (c *Cache) unpackLayer(ctx context.Context, l layer, beneath []string, dir string) error {
	scratch := dir + unfinished
	if err := tree.Remove(scratch); err != nil {
		return err
	}
	defer tree.Remove(scratch) //nolint:errcheck // The next try, or a trim, removes what is left.
	mount, err := overlay.New(scratch, beneath, c.ids.Rootless())
	if err != nil {
		return err
	}
	if err := errors.Join(c.apply(ctx, l, mount.Root, gaugeOf(dir)), mount.Unmount()); err != nil {
		return err
	}
	if err := durable.SyncFilesystem(scratch); err != nil {
		return err
	}
	return os.Rename(mount.Changes, dir)
}

func (c *Cache) apply(ctx context.Context, l layer, root, gauge string) error {
	blob, err := os.Open(c.blobPath(l.Blob))
	if err != nil {
		return err
	}
	defer blob.Close()
	plain, err := compression.DecompressStream(gauged(blob, gauge))
	if err != nil {
		return err
	}
	defer plain.Close()
	return verify(ctx, plain, l.DiffID, func(r io.Reader) error {
		_, err := archive.UnpackLayer(root, c.withRoom(ctx, r), &archive.TarOptions{
			InUserNS: c.ids.Rootless(), NoLchown: c.ids.Single(), BestEffortXattrs: true,
		})
		return err
	})
}
