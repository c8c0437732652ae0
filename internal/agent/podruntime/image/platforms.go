package image

import (
	"context"
	"slices"

	"github.com/containerd/platforms"
	"github.com/google/go-containerregistry/pkg/authn"
	"k8s.io/utils/lru"

	"github.com/cellactor/cellactor/internal/api/workload"
)

const maxInspected = 1024

// An Inspector asks registries about images without pulling them.
type Inspector struct {
	network network
	// known has the architectures by REPOSITORY@DIGEST, so that a repeated question costs only a HEAD.
	known *lru.Cache
}

// NewInspector makes one that uses the mirrors and authorities of the registries.
func NewInspector(registries workload.Registries) *Inspector {
	inspector := &Inspector{network: newNetwork(), known: lru.New(maxInspected)}
	inspector.network.registries = registries
	return inspector
}

// Architectures gives those that an image has for Linux. The mirrors and then the logins
// are tried in turn, and with no login the request is anonymous.
func (i *Inspector) Architectures(ctx context.Context, image string, logins []authn.Basic) (architectures []string, err error) {
	named, err := parseName(image)
	if err != nil {
		return nil, err
	}
	found := func(from *source, failure error) bool {
		err = failure
		if err == nil {
			architectures, err = i.ask(ctx, from)
		}
		return err == nil
	}
	for _, mirror := range i.network.mirrorsOf(named) {
		if found(i.network.mirror(ctx, named, mirror)) {
			return architectures, nil
		}
	}
	if len(logins) == 0 {
		found(i.network.origin(ctx, named, authn.Anonymous))
	}
	for _, login := range logins {
		if found(i.network.origin(ctx, named, &login)) {
			break
		}
	}
	return architectures, err
}

func (i *Inspector) ask(ctx context.Context, from *source) ([]string, error) {
	digest, text, err := from.resolve(ctx)
	if err != nil {
		return nil, err
	}
	id := idOf(from.named, digest)
	if known, ok := i.known.Get(id); ok {
		return known.([]string), nil
	}
	root, err := documents(from.document).root(ctx, digest, text)
	if err != nil {
		return nil, err
	}
	architectures, err := architecturesOf(ctx, from.document, root)
	if err == nil {
		i.known.Add(id, architectures)
	}
	return architectures, err
}

func architecturesOf(ctx context.Context, read documents, root manifest) (architectures []string, err error) {
	if root.Config != nil {
		config, err := read.configuration(ctx, root)
		if err != nil {
			return nil, err
		}
		return []string{platforms.Normalize(platforms.Platform{Architecture: config.Architecture}).Architecture}, nil
	}
	for _, entry := range root.Manifests {
		if entry.Platform == nil || len(architectures) == maxManifests {
			continue
		}
		// A variant above the baseline does not count, since a cell would not choose it.
		has := platforms.Normalize(platformOf(entry.Platform))
		baseline := platforms.Platform{OS: "linux", Architecture: has.Architecture}
		if platforms.Only(baseline).Match(has) && !slices.Contains(architectures, has.Architecture) {
			architectures = append(architectures, has.Architecture)
		}
	}
	return architectures, nil
}
