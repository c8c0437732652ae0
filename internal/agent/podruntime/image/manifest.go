package image

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/containerd/platforms"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	maxDocumentBytes = 8 << 20
	// maxManifests bounds those that are read for one image, since indexes may nest.
	maxManifests = 16
)

var errNoPlatform = errors.New("the image has no variant for this machine")

// A documentKind is the part of a registry that holds a document.
type documentKind string

const (
	manifests      documentKind = "manifests"
	configurations documentKind = "blobs"
)

// documents gives an index, a manifest or a configuration, once its digest is verified.
type documents func(ctx context.Context, kind documentKind, digest v1.Hash) ([]byte, error)

func readDocument(content io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(content, maxDocumentBytes+1))
	if len(text) > maxDocumentBytes {
		return nil, fmt.Errorf("the image's manifest or configuration is over the limit of %d bytes", maxDocumentBytes)
	}
	return text, err
}

func verifyDocument(ctx context.Context, text []byte, digest v1.Hash) error {
	return verify(ctx, bytes.NewReader(text), digest, func(io.Reader) error { return nil })
}

func digestOf(text []byte) v1.Hash {
	digest, _, _ := v1.SHA256(bytes.NewReader(text)) // The reader cannot fail.
	return digest
}

// A manifest is an index, which has no Config, or that of one image.
type manifest struct {
	SchemaVersion int             `json:"schemaVersion"`
	Manifests     []v1.Descriptor `json:"manifests"`
	Config        *v1.Descriptor  `json:"config"`
	Layers        []v1.Descriptor `json:"layers"`
}

func parseManifest(text []byte) (m manifest, err error) {
	if err := json.Unmarshal(text, &m); err != nil {
		return m, fmt.Errorf("read the image's manifest: %w", err)
	}
	parts := slices.Concat(m.Manifests, m.Layers)
	if m.Config != nil {
		parts = append(parts, *m.Config)
	}
	switch {
	case m.SchemaVersion == 1:
		return m, errors.New("the image has a manifest of Docker's schema 1, which is not supported: push it again with a current tool")
	case (m.Config == nil) == (m.Manifests == nil):
		return m, errors.New("the image's manifest must have either a configuration or a list of manifests")
	case slices.ContainsFunc(parts, func(part v1.Descriptor) bool { return part.Digest.Hex == "" || part.Size < 0 }):
		return m, errors.New("the image's manifest has an entry without a digest or a size")
	}
	return m, nil
}

func (read documents) configuration(ctx context.Context, m manifest) (*v1.ConfigFile, error) {
	text, err := read(ctx, configurations, m.Config.Digest)
	var config v1.ConfigFile
	if err == nil {
		err = json.Unmarshal(text, &config)
	}
	if err != nil {
		return nil, fmt.Errorf("read the image's configuration: %w", err)
	}
	return &config, nil
}

// thisMachine is as containerd sees it: with the CPU's variant on ARM, and as the baseline v1 on amd64.
func thisMachine() platforms.Platform {
	machine := platforms.DefaultSpec()
	machine.OS = "linux"
	return machine
}

func platformOf(p *v1.Platform) platforms.Platform {
	return platforms.Platform{OS: p.OS, Architecture: p.Architecture, Variant: p.Variant}
}

// A chooser finds the image that suits a machine best.
type chooser struct {
	read    documents
	machine platforms.Platform
	visited int
	// others are the platforms that were passed over.
	others []string
}

// choose gives an image's manifest and configuration. An image outside any index is taken as it is, as by containerd.
func choose(ctx context.Context, read documents, root manifest, machine platforms.Platform) (manifest, *v1.ConfigFile, error) {
	c := chooser{read: read, machine: machine}
	found, config, err := c.within(ctx, root)
	if errors.Is(err, errNoPlatform) {
		err = fmt.Errorf("%w, which is %s; it has %v", err, platforms.Format(machine), c.others)
	}
	return found, config, err
}

func (c *chooser) within(ctx context.Context, m manifest) (manifest, *v1.ConfigFile, error) {
	if m.Config != nil {
		config, err := c.read.configuration(ctx, m)
		return m, config, err
	}
	for _, entry := range c.ranked(m.Manifests) {
		c.visited++
		if c.visited > maxManifests {
			return m, nil, fmt.Errorf("none of the image's first %d manifests is for this machine", maxManifests)
		}
		text, err := c.read(ctx, manifests, entry.Digest)
		if err != nil {
			return m, nil, err
		}
		child, err := parseManifest(text)
		if err != nil {
			return m, nil, err
		}
		found, config, err := c.within(ctx, child)
		if errors.Is(err, errNoPlatform) {
			continue
		}
		// Where the index names no platform, the configuration does.
		if err != nil || entry.Platform != nil || config.Platform() == nil || c.suits(config.Platform()) {
			return found, config, err
		}
	}
	return m, nil, errNoPlatform
}

// ranked gives the entries that may suit, the best first, and those without a platform last.
func (c *chooser) ranked(entries []v1.Descriptor) []v1.Descriptor {
	var suitable, unmarked []v1.Descriptor
	for _, entry := range entries {
		if entry.Platform == nil {
			unmarked = append(unmarked, entry)
		} else if c.suits(entry.Platform) {
			suitable = append(suitable, entry)
		}
	}
	order := platforms.Only(c.machine)
	slices.SortStableFunc(suitable, func(a, b v1.Descriptor) int {
		switch first, second := platformOf(a.Platform), platformOf(b.Platform); {
		case order.Less(first, second):
			return -1
		case order.Less(second, first):
			return 1
		}
		return 0
	})
	return append(suitable, unmarked...)
}

func (c *chooser) suits(platform *v1.Platform) bool {
	suits := platforms.Only(c.machine).Match(platformOf(platform))
	// Attestations have the OS unknown.
	if !suits && platform.OS != "unknown" && len(c.others) < maxManifests {
		c.others = append(c.others, platforms.Format(platformOf(platform)))
	}
	return suits
}

// root reads the manifest that a name stands for, unless its text is at hand.
func (read documents) root(ctx context.Context, digest v1.Hash, text []byte) (m manifest, err error) {
	if text == nil {
		if text, err = read(ctx, manifests, digest); err != nil {
			return m, err
		}
	}
	return parseManifest(text)
}
