package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const ociIndex = "index.json"

// An ociArchive is a tar file of an OCI image layout.
type ociArchive struct {
	file io.ReaderAt
	size int64
}

func (a ociArchive) open(name string) (io.ReadCloser, error) {
	member, err := a.member(name)
	return io.NopCloser(member), err
}

func (a ociArchive) has(name string) bool {
	_, err := a.open(name)
	return err == nil
}

func (a ociArchive) read(name string) ([]byte, error) {
	member, err := a.open(name)
	if err != nil {
		return nil, err
	}
	return readDocument(member)
}

func ociPath(digest v1.Hash) string { return path.Join("blobs", digest.Algorithm, digest.Hex) }

// document implements documents.
func (a ociArchive) document(ctx context.Context, _ documentKind, digest v1.Hash) ([]byte, error) {
	text, err := a.read(ociPath(digest))
	if err != nil {
		return nil, err
	}
	return text, verifyDocument(ctx, text, digest)
}

// nameOf gives "" for an entry with no name, or with only a tag, which is all that some tools write.
func nameOf(entry v1.Descriptor) string {
	name := cmp.Or(entry.Annotations["io.containerd.image.name"], entry.Annotations["org.opencontainers.image.ref.name"])
	if !strings.ContainsAny(name, ":/") {
		return ""
	}
	return name
}

// namedEntries passes over the entries without a name, such as signatures.
func (a ociArchive) namedEntries() (map[string][]v1.Descriptor, error) {
	text, err := a.read(ociIndex)
	if err != nil {
		return nil, err
	}
	index, err := parseManifest(text)
	if err != nil {
		return nil, err
	}
	// One name may have an entry for each platform.
	byName := map[string][]v1.Descriptor{}
	for _, entry := range index.Manifests {
		if name := nameOf(entry); name != "" {
			byName[name] = append(byName[name], entry)
		}
	}
	if len(byName) == 0 {
		return nil, errors.New("the OCI archive has no name for its image: write it with one, as in oci-archive:app.tar:NAME:TAG")
	}
	return byName, nil
}

func (s store) loadOCI(ctx context.Context, archive ociArchive) (names []string, err error) {
	byName, err := archive.namedEntries()
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		named, err := parseName(name)
		if err != nil {
			return names, err
		}
		if err := s.loadOCIImage(ctx, archive, named, manifest{Manifests: byName[name]}); err != nil {
			return names, fmt.Errorf("load %s: %w", name, err)
		}
		names = append(names, reference.FamiliarString(named))
	}
	return names, nil
}

func (s store) loadOCIImage(ctx context.Context, archive ociArchive, named reference.Named, index manifest) error {
	chosen, config, err := choose(ctx, archive.document, index, thisMachine())
	if err != nil {
		return err
	}
	r, err := newRecord(chosen.Config.Digest.String(), config, len(chosen.Layers))
	if err != nil {
		return err
	}
	r.Loaded = true
	for i, blob := range chosen.Layers {
		r.Layers[i].Blob = blob.Digest
		if err := s.putBlob(ctx, blob.Digest, func() (io.ReadCloser, error) { return archive.open(ociPath(blob.Digest)) }); err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return s.putName(ctx, named.String(), r)
}
