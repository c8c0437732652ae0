package workload

import (
	"strings"

	"github.com/distribution/reference"
)

// Registries are those that the configuration names, by the host in an image's name.
type Registries map[string]Registry

// A Registry says how to reach one.
type Registry struct {
	// Mirrors are tried in turn before the registry itself. Each is HOST, or HOST/PREFIX if it keeps the repositories under a prefix.
	Mirrors []string `json:"mirrors,omitempty"`
	// CA has the PEM certificates of further authorities, for the registry and its mirrors.
	CA string `json:"ca,omitempty"`
}

// For gives only those that a pull of the images can use, since certificates would swell every message.
func (all Registries) For(images ...string) (needed Registries) {
	add := func(host string) {
		if registry, named := all[host]; named {
			if needed == nil {
				needed = Registries{}
			}
			needed[host] = registry
		}
	}
	if len(all) == 0 {
		return nil
	}
	for _, image := range images {
		named, err := reference.ParseNormalizedNamed(image)
		if err != nil {
			continue // The node reports that.
		}
		add(reference.Domain(named))
		for _, mirror := range all[reference.Domain(named)].Mirrors {
			host, _, _ := strings.Cut(mirror, "/")
			add(host)
		}
	}
	return needed
}
