package image

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/containerd/platforms"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/go-archive/compression"
)

var errLacks = errors.New("the archive lacks")

// member follows links, which `docker save` makes for a layer that repeats.
func (a ociArchive) member(name string) (*io.SectionReader, error) {
	const maxLinks = 8
	whole := io.NewSectionReader(a.file, 0, a.size)
	members := tar.NewReader(whole)
	for links := 0; links < maxLinks; {
		header, err := members.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("%w %s", errLacks, name)
		case err != nil:
			return nil, fmt.Errorf("look for %s in the archive: %w", name, err)
		case path.Clean(header.Name) != path.Clean(name):
			continue
		case header.Typeflag == tar.TypeSymlink:
			name = path.Join(path.Dir(name), header.Linkname)
		case header.Typeflag == tar.TypeLink:
			name = header.Linkname
		default:
			start, err := whole.Seek(0, io.SeekCurrent)
			return io.NewSectionReader(a.file, start, header.Size), err
		}
		links++
		whole = io.NewSectionReader(a.file, 0, a.size)
		members = tar.NewReader(whole)
	}
	return nil, fmt.Errorf("the archive's links to %s go in a circle", name)
}

// parcelsOf checks all of an archive, and gives the variants of each name.
func parcelsOf(ctx context.Context, archive ociArchive) (map[string][]parcel, error) {
	if archive.isOCI() {
		return archive.ociParcels(ctx)
	}
	saved, err := archive.savedImages()
	if err != nil {
		return nil, err
	}
	byName := map[string][]parcel{}
	for _, entry := range saved {
		p, err := archive.parcel(ctx, entry.Config, entry.Layers)
		if err != nil {
			return nil, fmt.Errorf("load %s: %w", entry.RepoTags[0], err)
		}
		for _, tag := range entry.RepoTags {
			byName[tag] = withParcel(byName[tag], p)
		}
	}
	return byName, nil
}

// withParcel keeps one variant for each architecture.
func withParcel(parcels []parcel, p parcel) []parcel {
	return append(slices.DeleteFunc(parcels, func(old parcel) bool { return old.platform.Architecture == p.platform.Architecture }), p)
}

// ociParcels takes what a node of each architecture would choose. An index may name platforms that were not exported.
func (a ociArchive) ociParcels(ctx context.Context) (map[string][]parcel, error) {
	indexes, err := a.namedEntries()
	if err != nil {
		return nil, err
	}
	byName := map[string][]parcel{}
	for name, entries := range indexes {
		var absent error
		for _, architecture := range []string{"amd64", "arm64"} {
			switch p, err := a.ociParcel(ctx, entries, architecture); {
			case err == nil:
				byName[name] = withParcel(byName[name], p)
			case errors.Is(err, errNoPlatform) || errors.Is(err, errLacks):
				absent = errors.Join(absent, err)
			default:
				return nil, fmt.Errorf("load %s: %w", name, err)
			}
		}
		if len(byName[name]) == 0 {
			return nil, fmt.Errorf("load %s: %w", name, absent)
		}
	}
	return byName, nil
}

func (a ociArchive) ociParcel(ctx context.Context, entries []v1.Descriptor, architecture string) (parcel, error) {
	machine := platforms.Normalize(platforms.Platform{OS: "linux", Architecture: architecture})
	chosen, _, err := choose(ctx, a.document, manifest{Manifests: entries}, machine)
	if err != nil {
		return parcel{}, err
	}
	var layers []string
	for _, blob := range chosen.Layers {
		layers = append(layers, ociPath(blob.Digest))
	}
	return a.parcel(ctx, ociPath(chosen.Config.Digest), layers)
}

func (a ociArchive) part(ctx context.Context, name string) (p part, err error) {
	if p.content, err = a.member(name); err != nil {
		return p, err
	}
	p.digest, _, err = v1.SHA256(interruptible(ctx, p.open()))
	return p, err
}

func (a ociArchive) parcel(ctx context.Context, configPath string, layerPaths []string) (p parcel, err error) {
	if p.config, err = a.part(ctx, configPath); err != nil {
		return p, err
	}
	config, r, err := readConfig(ctx, p.config.open(), p.config.digest, len(layerPaths))
	if err != nil {
		return p, err
	}
	p.platform = platforms.Normalize(platforms.Platform{OS: "linux", Architecture: config.Architecture, Variant: config.Variant})
	for i, name := range layerPaths {
		l, err := a.part(ctx, name)
		if err == nil && l.digest != r.Layers[i].DiffID {
			err = verifyPacked(ctx, l.open(), r.Layers[i].DiffID)
		}
		if err != nil {
			return p, fmt.Errorf("layer %d: %w", i+1, err)
		}
		p.layers = append(p.layers, l)
	}
	return p, nil
}

func verifyPacked(ctx context.Context, packed io.Reader, diffID v1.Hash) error {
	plain, err := compression.DecompressStream(packed)
	if err != nil {
		return err
	}
	defer plain.Close()
	return verify(ctx, plain, diffID, func(io.Reader) error { return nil })
}

// readConfig also gives the image's record, whose blobs the caller fills in.
func readConfig(ctx context.Context, content io.Reader, id v1.Hash, layers int) (config v1.ConfigFile, r record, err error) {
	text, err := readDocument(content)
	if err == nil {
		err = cmp.Or(verifyDocument(ctx, text, id), json.Unmarshal(text, &config))
	}
	if err != nil {
		return config, r, fmt.Errorf("read the image's configuration: %w", err)
	}
	r, err = newRecord(id.String(), &config, layers)
	return config, r, err
}
