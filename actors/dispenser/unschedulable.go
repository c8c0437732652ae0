package dispenser

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// What a pod is told that fits no host and no new cell.

// Each new message costs a commit for each pod, so the pause between the messages to one class grows.
var retellBackoff = backoff.Policy{First: time.Second, Cap: 5 * time.Minute}

// An unfitness is the message of an unschedulable class, as of a version of the hosts.
type unfitness struct {
	why     events.PodWaiting
	version uint64
	changes int
	next    time.Time
}

func (p *plan) whyUnfit(c *class) events.PodWaiting {
	switch u, now := &c.unfit, p.env.Now(); {
	case u.changes > 0 && u.version == p.hosts.version:
	case now.Before(u.next):
		p.planAt(u.next)
	default:
		if why := p.unschedulable(c); why != u.why {
			u.why = why
			u.changes++
		}
		u.version, u.next = p.hosts.version, now.Add(retellBackoff.Delay(u.changes, c.team.name))
	}
	return c.unfit.why
}

// unschedulable says what stands against each host and against a new cell.
func (p *plan) unschedulable(c *class) events.PodWaiting {
	var parts []string
	switch {
	case len(p.hosts.ordered) == 0 && !c.need.Constraints.Picky() && len(p.catalog.Types) > 0:
		return waiting(reasonNoInstanceType, "%v", c.options.unfit)
	case c.onHosts != nil:
		parts = []string{"it may not run on a host: " + c.onHosts.Error()}
	case len(p.hosts.ordered) == 0:
		parts = []string{"there is no host"}
	default:
		const maxListed = 8
		objections := map[string]int{}
		for _, h := range p.hosts.ordered { // Offers are left out, so that the message changes only when a host does.
			objections[cmp.Or(vacancyWith(h, nil).objection(c), "has been offered to other pods")]++
		}
		for _, objection := range slices.Sorted(maps.Keys(objections))[:min(len(objections), maxListed)] {
			parts = append(parts, countHosts(objections[objection], len(p.hosts.ordered), objection))
		}
	}
	return waiting(reasonUnschedulable, "%s; %v", strings.Join(parts, "; "), c.options.unfit)
}

var plurals = map[string]string{"is": "are", "has": "have", "does": "do"}

func countHosts(some, all int, objection string) string {
	verb, rest, _ := strings.Cut(objection, " ")
	switch {
	case all == 1:
		return "the only host " + objection
	case some > 1:
		verb = cmp.Or(plurals[verb], verb)
	}
	return fmt.Sprintf("%d of %d hosts %s %s", some, all, verb, rest)
}
