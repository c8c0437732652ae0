package sim

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/cellactor/cellactor/actors/registrar"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/provider"
)

// The provider's other instances, which no agent ever joins from.

var _ provider.Finder = (*cloud)(nil)

type instance struct {
	provider.Instance
	exists bool
	// missed counts the complete listings that have lacked it.
	missed int
}

// expectHosts configures a static node, and the discovery of racks.
func (w *world) expectHosts() {
	w.config.Registrar = registrar.Config{
		Static: []protocol.Declare{
			protocol.Declaration(commands.Host{Name: "host-1", Labels: map[string]string{poolLabel: "a"}}, events.FromConfiguration),
		},
		Discover: regexp.MustCompile("^rack-"), ListEvery: w.config.ListEvery,
	}
}

func (c *cloud) toggleInstance(name string) {
	if i := c.instanceNamed(name); i != nil {
		i.exists = !i.exists
	} else {
		c.instances = append(c.instances, &instance{Instance: provider.Instance{ID: "i-" + name, Name: name}, exists: true})
	}
}

func (c *cloud) instanceNamed(name string) *instance {
	for _, i := range c.instances {
		if i.Name == name {
			return i
		}
	}
	return nil
}

func (c *cloud) Find(context.Context) (listing []provider.Instance, _ error) {
	if c.strikes(listingFails) {
		return nil, errCloud
	}
	for _, i := range c.instances {
		if i.exists {
			listing = append(listing, i.Instance)
		} else {
			i.missed++
		}
	}
	return listing, nil
}

func (w *world) scheduleInstances(within time.Duration) {
	if w.random.IntN(3) == 0 { // One that only every other listing has.
		for at := w.config.ListEvery / 2; at < within; at += w.config.ListEvery {
			w.after(at, func() { w.cloud.toggleInstance("rack-2") })
		}
	}
	for range w.random.IntN(5) {
		name := pick(w, "rack-1", "rack-1", "database")
		w.after(w.between(time.Second, within), func() { w.cloud.toggleInstance(name) })
	}
}

// listings is the registrar's Env. It knows which listings have reached that, and so
// which were in a row.
type listings struct {
	reactor.Env
	world *world
	seen  [][]provider.Instance
}

func (l *listings) Call(call reactor.Call, reply reactor.Reply) reactor.Cancel {
	if removal, is := call.Message.(protocol.DeleteNode); is {
		lastTwo := slices.Concat(l.seen[max(len(l.seen)-2, 0):]...)
		listed := slices.ContainsFunc(lastTwo, func(i provider.Instance) bool { return i.ID == removal.Instance })
		l.world.require(len(l.seen) >= 2 && !listed, "%s is removed, and the last two listings did not both lack it", removal.Node)
	}
	return l.Env.Call(call, func(result reactor.Result, err error) {
		if listing, is := result.([]provider.Instance); is && err == nil {
			l.seen = append(l.seen, listing)
		}
		reply(result, err)
	})
}

func (o *oracle) requireInstanceWasGone(node string) {
	i := o.cloud.instanceNamed(node)
	o.require(i == nil || i.missed >= 2, "%s is removed before two complete listings have lacked it", node)
}

func (w *world) unsettledInstances() string {
	for _, i := range w.cloud.instances {
		node := w.oracle.history[i.Name]
		if isNode := node != nil && !node.ending; isNode != (i.exists && w.config.Registrar.Discover.MatchString(i.Name)) {
			return i.Name + " is not in step with its instance"
		}
	}
	return ""
}
