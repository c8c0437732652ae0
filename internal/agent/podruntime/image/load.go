package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/moby/go-archive/compression"
)

// Load adds the images of a `docker save` or OCI archive, compressed or not, to
// the cache, and gives their names. It needs no privileges: the first cell to use an
// image unpacks it.
func Load(ctx context.Context, cacheDir string, archive io.Reader) (names []string, err error) {
	s, err := openLeasing(cacheDir)
	if err != nil {
		return nil, err
	}
	defer s.leases.Close()
	// The manifest may come last, so the archive is read more than once.
	copied, err := os.CreateTemp(s.dir, "load")
	if err != nil {
		return nil, err
	}
	defer copied.Close()
	if err := os.Remove(copied.Name()); err != nil {
		return nil, err
	}
	size, err := s.decompress(ctx, copied, archive)
	if err != nil {
		return nil, fmt.Errorf("read the archive: %w", err)
	}
	plain := ociArchive{copied, size}
	if plain.isOCI() {
		return s.loadOCI(ctx, plain)
	}
	manifest, err := plain.savedImages()
	if err != nil {
		return nil, err
	}
	for _, entry := range manifest {
		for _, tag := range entry.RepoTags {
			named, err := parseName(tag)
			if err != nil {
				return names, err
			}
			if err := s.load(ctx, plain.whole, tag, named); err != nil {
				return names, fmt.Errorf("load %s: %w", tag, err)
			}
			names = append(names, reference.FamiliarString(named))
		}
	}
	return names, nil
}

func (a ociArchive) isOCI() bool { return a.has(ociIndex) && !a.has("manifest.json") }

func (a ociArchive) whole() (io.ReadCloser, error) {
	return section{io.NewSectionReader(a.file, 0, a.size)}, nil
}

// savedImages reads an archive from `docker save`. Each image has a tag.
func (a ociArchive) savedImages() (tarball.Manifest, error) {
	manifest, err := tarball.LoadManifest(a.whole)
	if err != nil {
		return nil, fmt.Errorf("this is not a whole OCI archive, nor one from `docker save`: %w", err)
	}
	if len(manifest) == 0 {
		return nil, errors.New("the archive holds no image")
	}
	for _, entry := range manifest {
		if len(entry.RepoTags) == 0 {
			return nil, errors.New("an image in the archive has no name: save it as NAME:TAG, not by its ID")
		}
	}
	return manifest, nil
}

func (s store) load(ctx context.Context, open tarball.Opener, saved string, named reference.Named) error {
	tag, err := name.NewTag(saved)
	if err != nil {
		return err
	}
	image, err := tarball.Image(open, &tag)
	if err != nil {
		return err
	}
	id, err := image.ConfigName()
	if err != nil {
		return err
	}
	layers, err := image.Layers()
	if err != nil {
		return err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return fmt.Errorf("read the image's configuration: %w", err)
	}
	r, err := newRecord(id.String(), config, len(layers))
	if err != nil {
		return err
	}
	r.Loaded = true
	for i, l := range layers {
		r.Layers[i].Blob = r.Layers[i].DiffID
		if err := s.putBlob(ctx, r.Layers[i].Blob, l.Uncompressed); err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return s.putName(ctx, named.String(), r)
}

func (s store) decompress(ctx context.Context, to io.Writer, from io.Reader) (int64, error) {
	plain, err := compression.DecompressStream(interruptible(ctx, from))
	if err != nil {
		return 0, err
	}
	defer plain.Close()
	return io.Copy(to, s.withRoom(ctx, plain))
}

// A section can seek, which lets a tar reader skip the members that it passes.
type section struct{ *io.SectionReader }

func (section) Close() error { return nil }
