package image

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/go-archive/compression"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/system/disk"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// A tree in the file store has an image's configuration, and then each layer as the archive had it, named NUMBER-DIGEST.
const storedConfig = "config"

// A part is a member of an archive.
type part struct {
	digest  v1.Hash
	content *io.SectionReader
}

func (p part) open() io.Reader { return io.NewSectionReader(p.content, 0, p.content.Size()) }

// A parcel is an image for one platform, which has been checked and can be sent.
type parcel struct {
	platform platforms.Platform
	config   part
	layers   []part
}

// Send saves the images of an archive, as Load takes it, in the file store. It calls done for each tag as soon as that is there.
func Send(ctx context.Context, store files.Remote, archive io.Reader, done func(name string, image events.LoadedImage) error) error {
	limits, err := store.Call(ctx, files.Request{Op: files.Offer, Scope: files.Images})
	if err != nil {
		return err
	}
	plain, release, err := seekable(ctx, archive)
	if err != nil {
		return fmt.Errorf("read the archive: %w", err)
	}
	defer release()
	byName, err := parcelsOf(ctx, plain)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		named, err := parseName(name)
		if err != nil {
			return err
		}
		image := events.LoadedImage{Name: named.String()}
		for _, p := range byName[name] {
			variant, err := p.save(ctx, store, limits.MaxSize)
			if err != nil {
				return fmt.Errorf("load %s: %w", name, err)
			}
			image.Variants = append(image.Variants, variant)
		}
		if err := done(reference.FamiliarString(named), image); err != nil {
			return fmt.Errorf("load %s: %w", name, err)
		}
	}
	return nil
}

// seekable makes a temporary copy of an archive that is compressed or piped.
func seekable(ctx context.Context, archive io.Reader) (_ ociArchive, release func(), _ error) {
	head := make([]byte, 16)
	if file, is := archive.(*os.File); is {
		_, readErr := file.ReadAt(head, 0)
		info, err := file.Stat()
		if err == nil && readErr == nil && info.Mode().IsRegular() && compression.Detect(head) == compression.None {
			return ociArchive{file, info.Size()}, func() {}, nil
		}
	}
	plain, err := compression.DecompressStream(interruptible(ctx, archive))
	if err != nil {
		return ociArchive{}, nil, err
	}
	defer plain.Close()
	copied, err := os.CreateTemp("", "cellactor-image")
	if err != nil {
		return ociArchive{}, nil, err
	}
	var size int64
	if err = os.Remove(copied.Name()); err == nil {
		size, err = io.Copy(disk.Sparing(copied, filepath.Dir(copied.Name())), plain)
	}
	if err != nil {
		copied.Close()
		return ociArchive{}, nil, err
	}
	return ociArchive{copied, size}, func() { copied.Close() }, nil
}

func (p parcel) save(ctx context.Context, store files.Remote, maxSize int64) (variant events.ImageVariant, err error) {
	parts := append([]part{p.config}, p.layers...)
	var size int64
	for _, one := range parts {
		size += one.content.Size()
	}
	// Measuring first keeps an image that cannot fit from having others' files dropped.
	if size > maxSize {
		return variant, fmt.Errorf("it has %d bytes, and files.maxTotal is %d", size, maxSize)
	}
	variant = events.ImageVariant{Architecture: p.platform.Architecture, CPU: p.platform.Variant, ID: p.config.digest.String()}
	variant.Tree, err = store.Save(ctx, files.Images, func(sink filetree.Sink) error {
		for i, one := range parts {
			entry := filetree.Entry{Path: storedConfig, Type: filetree.File, Mode: 0o644, ModTime: time.Unix(0, 0), Size: one.content.Size()}
			if i > 0 {
				entry.Path = fmt.Sprintf("%d-%s", i, one.digest)
			}
			if err := sink(entry, one.open()); err != nil {
				return err
			}
		}
		return nil
	})
	return variant, err
}
