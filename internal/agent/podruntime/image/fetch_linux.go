package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/containerd/platforms"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// storeRepository stands for the file store among partial downloads. No registry's repository can have this name.
const storeRepository = "(file store)"

// fetch gets a loaded image from the file store. The cache files it only under its ID, so a tag that
// has been loaded again or removed leaves nothing behind that a pod could find by name.
func (c *Cache) fetch(ctx context.Context, store files.Remote, image events.LoadedImage) (record, error) {
	variant, err := variantFor(image, thisMachine())
	if err != nil {
		return record{}, err
	}
	touch(c.namePath(variant.ID))
	if known, present := c.lookUp(ctx, variant.ID); present {
		return known, nil
	}
	c.repository = storeRepository
	c.measure(nil, nil)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, sizes, err := readStored(ctx, store, variant)
	if err != nil {
		return record{}, err
	}
	c.measure(r.Layers, sizes[1:])
	start := sizes[0]
	for i, l := range r.Layers {
		size := sizes[i+1]
		open := func(offset int64) (io.ReadCloser, error) {
			content, err := store.Range(ctx, variant.Tree, start+offset, size-offset)
			return io.NopCloser(content), err
		}
		// The store rides out an outage itself, so its errors are final.
		d := download{store: c.store, blob: v1.Descriptor{Digest: l.Blob, Size: size}, open: open, pause: func(int) bool { return false }}
		if err := d.run(ctx, storeRepository); err != nil {
			return record{}, fmt.Errorf("layer %d: %w", i+1, err)
		}
		start += size
	}
	c.downloaded = true
	return r, c.putName(ctx, r.ID, r)
}

// variantFor takes an only variant as it is, as a pull does with an image outside any index.
func variantFor(image events.LoadedImage, machine platforms.Platform) (best events.ImageVariant, _ error) {
	if len(image.Variants) == 1 {
		return image.Variants[0], nil
	}
	platform := func(v events.ImageVariant) platforms.Platform {
		return platforms.Platform{OS: "linux", Architecture: v.Architecture, Variant: v.CPU}
	}
	order := platforms.Only(machine)
	for _, variant := range image.Variants {
		if order.Match(platform(variant)) && (best.ID == "" || order.Less(platform(variant), platform(best))) {
			best = variant
		}
	}
	if best.ID == "" {
		return best, fmt.Errorf("%w, which is %s", errNoPlatform, platforms.Format(machine))
	}
	return best, nil
}

// readStored gives an image's record, and the sizes of its configuration and then of each layer.
func readStored(ctx context.Context, store files.Remote, variant events.ImageVariant) (r record, sizes []int64, err error) {
	id, err := v1.NewHash(variant.ID)
	if err != nil {
		return r, nil, err
	}
	var blobs []v1.Hash
	errNoImage := errors.New("the stored files are not an image")
	err = store.List(ctx, variant.Tree, func(entry filetree.Entry) error {
		sizes = append(sizes, entry.Size)
		if len(sizes) == 1 && entry.Path == storedConfig {
			return nil
		}
		_, digest, _ := strings.Cut(entry.Path, "-")
		blob, err := v1.NewHash(digest)
		if err != nil || len(sizes) == 1 {
			return errNoImage
		}
		blobs = append(blobs, blob)
		return nil
	})
	if err != nil || len(sizes) == 0 {
		return r, nil, cmp.Or(err, errNoImage)
	}
	content, err := store.Range(ctx, variant.Tree, 0, sizes[0])
	if err != nil {
		return r, nil, err
	}
	_, r, err = readConfig(ctx, content, id, len(blobs))
	for i := range r.Layers {
		r.Layers[i].Blob = blobs[i]
	}
	return r, sizes, err
}

func explainFetch(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case commands.CodeOf(err) == commands.NotFound:
		return fmt.Errorf("the loaded image %q is lost, so run cellactor image load again: %w", name, err)
	}
	return fmt.Errorf("cannot fetch the loaded image %q: %w", name, err)
}
