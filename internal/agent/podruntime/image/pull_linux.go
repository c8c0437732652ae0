package image

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
)

const parallelDownloads = 3

// pullFromMirrors gives the zero record, and what went wrong, unless a mirror has served the image or the disk has failed.
// It also fails if a mirror asks for a pause, or a throttled mirror would pass a whole batch on to the registry.
// What a mirror serves is public, since it is asked without a login.
func (c *Cache) pullFromMirrors(ctx context.Context, named reference.Named) (r record, problems []string, err error) {
	var paused error
	for _, mirror := range c.mirrorsOf(named) {
		from, err := c.mirror(ctx, named, mirror)
		if err == nil {
			r, err = c.pullFrom(ctx, from)
		}
		switch {
		case err == nil:
			return r, nil, c.remember(ctx, named, r, nil)
		case isLocal(err) || ctx.Err() != nil:
			return record{}, nil, err
		case RetryAfter(err) > RetryAfter(paused):
			paused = fmt.Errorf("the mirror %s: %w", mirror, err)
		}
		problems = append(problems, fmt.Sprintf("the mirror %s failed too: %v", mirror, err))
	}
	return record{}, problems, paused
}

// pullFromAnywhere tries the mirrors, and then the image's own registry.
func (c *Cache) pullFromAnywhere(ctx context.Context, named reference.Named, request Request) (record, error) {
	r, problems, err := c.pullFromMirrors(ctx, named)
	switch {
	case r.ID != "" || err != nil:
		return r, err
	case request.Lender != nil:
		r, err = c.pullOnLoan(ctx, named, request)
	default:
		r, err = c.pullWithAny(ctx, named, request.Logins, proof)
	}
	if err != nil && len(problems) > 0 {
		err = fmt.Errorf("%w; %s", err, strings.Join(problems, "; "))
	}
	return r, err
}

// pullWithAny pulls with the first login that the registry takes.
func (c *Cache) pullWithAny(
	ctx context.Context, named reference.Named, logins []authn.Basic, prove func(id string, login authn.Basic) string,
) (record, error) {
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

func (c *Cache) pull(ctx context.Context, named reference.Named, auth authn.Authenticator) (record, error) {
	from, err := c.origin(ctx, named, auth)
	if err != nil {
		return record{}, err
	}
	return c.pullFrom(ctx, from)
}

// pullFrom asks what the name stands for now, which also checks the login, and stores the blobs that are missing.
func (c *Cache) pullFrom(ctx context.Context, from *source) (record, error) {
	digest, text, err := from.resolve(ctx)
	if err != nil {
		return record{}, err
	}
	id := idOf(from.named, digest)
	if known, ok := c.lookUp(ctx, id); ok {
		return known, nil
	}
	read := c.sharing(from)
	root, err := read.root(ctx, digest, text)
	if err != nil {
		return record{}, err
	}
	chosen, config, err := choose(ctx, read, root, thisMachine())
	if err != nil {
		return record{}, err
	}
	r, err := newRecord(id, config, len(chosen.Layers))
	if err != nil {
		return record{}, err
	}
	return r, c.downloadAll(ctx, from, r.Layers, chosen.Layers)
}

// sharing keeps documents in the cache, so that cells which pull at the same time fetch each only once. They are
// filed by repository, or a registry of one's own could get at a private image by naming its digest.
func (c *Cache) sharing(from *source) documents {
	return func(ctx context.Context, kind documentKind, digest v1.Hash) ([]byte, error) {
		path := c.pathWithin(from.named.Name(), "document", digest)
		fetch := func() error {
			text, err := from.document(ctx, kind, digest)
			if err != nil {
				return err
			}
			return writeWhole(path, func(w io.Writer) error {
				_, err := io.Copy(w, c.withRoom(ctx, bytes.NewReader(text)))
				return err
			})
		}
		var text []byte
		isSound := func() bool {
			var err error
			text, err = os.ReadFile(path)
			return err == nil && verifyDocument(ctx, text, digest) == nil
		}
		err := c.unless(ctx, keyOf(path), isSound, func() error {
			if err := fetch(); err != nil || isSound() {
				return err
			}
			return cmp.Or(ctx.Err(), fmt.Errorf("%w: cannot read %s back", errWrongDigest, path))
		})
		return text, err
	}
}

// remember files the image under its ID and then its name, unless that is so already.
func (c *Cache) remember(ctx context.Context, named reference.Named, r record, proofs []string) error {
	r.Proofs = proofs
	for _, name := range []string{r.ID, named.String()} {
		if known, ok := c.lookUp(ctx, name); ok && known.ID == r.ID && slices.Equal(known.Proofs, proofs) {
			continue
		}
		if err := c.putName(ctx, name, r); err != nil {
			return err
		}
	}
	return nil
}

// downloadAll also fills in the layers' blobs.
func (c *Cache) downloadAll(ctx context.Context, from *source, layers []layer, blobs []v1.Descriptor) error {
	var sizes []int64
	for i, blob := range blobs {
		layers[i].Blob = blob.Digest
		sizes = append(sizes, blob.Size)
	}
	c.measure(layers, sizes)
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(parallelDownloads)
	for i, blob := range blobs {
		downloads.Go(func() error {
			if err := c.download(ctx, from, blob); err != nil {
				return fmt.Errorf("download layer %d: %w", i+1, err)
			}
			return nil
		})
	}
	err := downloads.Wait()
	c.downloaded = err == nil
	return err
}
