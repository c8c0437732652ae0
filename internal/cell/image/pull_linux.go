package image

import (
	"context"
	"fmt"
	"io"
	"runtime"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/errgroup"
)

const parallelDownloads = 3

// pull asks the registry what the name stands for now, and stores what is missing.
func (c *Cache) pull(ctx context.Context, named reference.Named, auth authn.Authenticator) (record, error) {
	var options []name.Option
	if isLoopback(reference.Domain(named)) {
		options = append(options, name.Insecure)
	}
	ref, err := name.ParseReference(named.String(), options...)
	if err != nil {
		return record{}, err
	}
	if auth == nil {
		auth = authn.Anonymous
	}
	puller, err := remote.NewPuller(
		remote.WithAuth(auth), remote.WithTransport(c.transport), remote.WithUserAgent("cellactor"),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
	)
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
	r, err := c.download(ctx, pinned(found.Digest), image)
	if err != nil {
		return record{}, err
	}
	if err := c.putName(ctx, r.ID, r); err != nil {
		return record{}, err
	}
	return r, c.putName(ctx, named.String(), r)
}

func (c *Cache) download(ctx context.Context, id string, image v1.Image) (record, error) {
	manifest, err := image.Manifest()
	if err != nil {
		return record{}, err
	}
	if size := manifest.Config.Size; size < 0 || size > maxConfigBytes {
		return record{}, fmt.Errorf("the image's configuration has %d bytes; the limit is %d", size, maxConfigBytes)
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
