package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
)

const parallelDownloads = 3

// pullWithAny pulls with the first login that the registry takes.
func (c *Cache) pullWithAny(ctx context.Context, named reference.Named, logins []authn.Basic, prove func(id string, login authn.Basic) string) (record, error) {
	if len(logins) == 0 {
		r, err := c.pull(ctx, named, authn.Anonymous)
		if err != nil {
			return record{}, err
		}
		return r, c.remember(ctx, named, r, nil)
	}
	var failures []error
	for _, login := range logins {
		r, err := c.pull(ctx, named, &login)
		if err == nil {
			return r, c.remember(ctx, named, r, c.proofsAfter(ctx, r, prove(r.ID, login)))
		}
		failures = append(failures, err)
	}
	return record{}, errors.Join(failures...)
}

// pull asks the registry what the name stands for now, and stores the blobs that are missing.
func (c *Cache) pull(ctx context.Context, named reference.Named, auth authn.Authenticator) (record, error) {
	puller, ref, err := reach(named, auth, c.transport)
	if err != nil {
		return record{}, err
	}
	pinned := func(digest v1.Hash) string { return named.Name() + "@" + digest.String() }

	// Registries that ration pulls do not count a HEAD.
	if known, ok := c.lookUp(named.String()); ok && !known.Loaded {
		if head, err := puller.Head(ctx, ref); err == nil && pinned(head.Digest) == known.ID {
			return known, nil
		}
	}
	found, err := puller.Get(ctx, ref)
	if err != nil {
		return record{}, err
	}
	image, err := found.Image()
	if err != nil {
		return record{}, err
	}
	return c.download(ctx, pinned(found.Digest), image)
}

// remember files the image under its ID and then its name, unless that is so already.
func (c *Cache) remember(ctx context.Context, named reference.Named, r record, proofs []string) error {
	r.Proofs = proofs
	for _, name := range []string{r.ID, named.String()} {
		if known, ok := c.lookUp(name); ok && known.ID == r.ID && slices.Equal(known.Proofs, proofs) {
			continue
		}
		if err := c.putName(ctx, name, r); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cache) download(ctx context.Context, id string, image v1.Image) (record, error) {
	manifest, err := boundedManifest(image)
	if err != nil {
		return record{}, err
	}
	r, err := newRecord(id, image, len(manifest.Layers))
	if err != nil {
		return record{}, err
	}
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(parallelDownloads)
	for i, blob := range manifest.Layers {
		r.Layers[i].Blob = blob.Digest
		downloads.Go(func() error {
			err := c.putBlob(ctx, blob.Digest, func() (io.ReadCloser, error) {
				l, err := image.LayerByDigest(blob.Digest)
				if err != nil {
					return nil, err
				}
				return l.Compressed()
			})
			if err != nil {
				return fmt.Errorf("download layer %d: %w", i+1, err)
			}
			return nil
		})
	}
	return r, downloads.Wait()
}
