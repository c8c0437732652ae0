package dispenser

import (
	"cmp"
	"slices"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/provider"
)

// maxRemembered bounds the needs whose options are kept for the next alike pod.
const maxRemembered = 1024

// A menu is what one catalog has for the pods and the warm pools.
type menu struct {
	catalog provider.Catalog
	// pools has one for each kind, the smallest first.
	pools      []pool
	remembered map[string]*options
}

type pool struct {
	provider.Choice
	count  int
	images []string
}

// Options are what a pod could run on. If there is nothing, unfit says why.
type options struct {
	provider.Fit
	// warm are the kinds of the pools that would serve, if their cells' labels do.
	warm  []events.Shape
	unfit error
}

func newMenu(catalog provider.Catalog, pools []Pool) menu {
	m := menu{catalog: catalog, remembered: map[string]*options{}}
	for _, wanted := range pools {
		choice, err := catalog.Warm(wanted.InstanceType)
		if err != nil {
			continue // It was on sale when the controller started, and may be again.
		}
		at := slices.IndexFunc(m.pools, func(p pool) bool { return p.Kind == choice.Kind })
		if at < 0 {
			at, m.pools = len(m.pools), append(m.pools, pool{Choice: choice})
		}
		m.pools[at].count += wanted.Count
		m.pools[at].images = append(m.pools[at].images, wanted.Images...)
	}
	size := func(p pool) int {
		return slices.IndexFunc(catalog.Types, func(t provider.InstanceType) bool { return t.Name == p.Kind.InstanceType })
	}
	slices.SortFunc(m.pools, func(a, b pool) int { return size(a) - size(b) })
	return m
}

func (m menu) optionsFor(need provider.Need) *options {
	key := need.Key()
	if o := m.remembered[key]; o != nil {
		return o
	}
	o := &options{}
	o.Fit, o.unfit = m.catalog.Fit(need)
	need.Architecture = cmp.Or(o.Architecture(), need.Architecture)
	for _, p := range m.pools {
		if p.count > 0 && m.catalog.Serves(p.Places[0].Shape, need) {
			o.warm = append(o.warm, p.Kind)
		}
	}
	if len(m.remembered) >= maxRemembered {
		clear(m.remembered)
	}
	m.remembered[key] = o
	return o
}
