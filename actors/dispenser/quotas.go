package dispenser

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/usage"
)

// The dispenser keeps pods within their namespace's quotas, so that no cell is bought in vain. The quota itself has the last word.

type quota struct {
	protocol.QuotaSummary
	used    events.Usage
	counted map[events.Claim]bool
}

func (q *quota) ref() events.QuotaRef { return events.QuotaRef{Name: q.Key.Name, Since: q.Since} }

func (d *dispenser) quotaChanged(summary protocol.QuotaSummary) {
	d.planSoon()
	namespace, before := summary.Key.Namespace, d.quotaAt(summary.Key)
	quotas := slices.DeleteFunc(d.quotas[namespace], func(q *quota) bool { return q == before })
	if !summary.Deleted {
		q := &quota{QuotaSummary: summary, counted: make(map[events.Claim]bool, len(summary.Shares))}
		for _, share := range summary.Shares {
			q.used, q.counted[share.Claim] = q.used.Plus(share.Usage), true
		}
		quotas = append(quotas, q)
		slices.SortFunc(quotas, func(a, b *quota) int { return a.Key.Compare(b.Key) })
	}
	d.quotas[namespace] = quotas
	if t := d.queue.teams[namespace]; t != nil && (before == nil || before.Since != summary.Since) {
		for _, held := range slices.SortedFunc(maps.Keys(t.held), func(a, b *interest) int { return cmp.Compare(a.claim.Pod, b.claim.Pod) }) {
			d.adopt(summary.Key, held)
		}
	}
}

func (d *dispenser) quotaAt(key events.Key) *quota {
	for _, q := range d.quotas[key.Namespace] {
		if q.Key == key {
			return q
		}
	}
	return nil
}

// adopt has a quota count a claim whose pod will not ask for a share, because it chose its node before the quota came.
func (d *dispenser) adopt(key events.Key, held *interest) {
	q := d.quotaAt(key)
	willAsk := slices.ContainsFunc(held.ungranted, func(ref events.QuotaRef) bool { return ref.Name == key.Name })
	if q == nil || willAsk || q.counted[held.claim] || d.queue.claims[protocol.PodOf(held.claim)] != held {
		return
	}
	take := protocol.TakeShare{Quota: q.ref(), ShareTaken: events.ShareTaken{Claim: held.claim, Usage: d.usageOf(held), Adopted: true}}
	d.env.Call(reactor.Call{Message: take}, reactor.Done(func(err error) {
		if err != nil {
			d.env.After(time.Second, func() { d.adopt(key, held) })
		}
	}))
}

func (d *dispenser) usageOf(held *interest) events.Usage {
	amount := usage.Of(held.footprint)
	amount.MicroDollars = int64(dollars(held.price))
	if c := d.inventory.cells[held.node]; c != nil && held.price == 0 {
		amount.MicroDollars = int64(c.cost) // A cloud's cell is not free for want of a known price.
	}
	return amount
}

// costOn gives what a pod would count for on a cell of that cost, or else on a host.
func (d *dispenser) costOn(c *class, cellCost money, onCell bool) money {
	if onCell && (d.catalog.Cloud || cellCost > 0) {
		return cellCost
	}
	return dollars(c.price)
}

func (c *class) usageAt(cost money) events.Usage {
	amount := usage.Of(c.footprint)
	amount.MicroDollars = int64(cost)
	return amount
}

// countQuotas starts a plan's count: each quota's shares, and the offers and claims that it does not know of yet.
func (p *plan) countQuotas(t *team) {
	t.charged, t.saving = t.charged[:0], false
	for _, q := range p.quotas[t.name] {
		used := q.used
		for held := range t.held {
			if !q.counted[held.claim] {
				used = used.Plus(p.usageOf(held))
			}
		}
		t.charged = append(t.charged, used)
	}
}

func (p *plan) withinQuotas(c *class, cost money) bool {
	for i, q := range p.quotas[c.team.name] {
		if usage.Exceeded(q.Hard, c.team.charged[i], c.usageAt(cost)) != "" {
			return false
		}
	}
	return true
}

// charge counts a pod that has been served.
func (p *plan) charge(w *waiter) {
	c := w.class
	if w.offered != nil {
		c.team.charge(p.usageOf(w.offered))
	} else {
		c.team.charge(c.usageAt(p.costOn(c, dollars(c.prospect.place.Cost), true)))
	}
}

func (t *team) charge(amount events.Usage) {
	for i := range t.charged {
		t.charged[i] = t.charged[i].Plus(amount)
	}
}

// waitForQuota says which limit holds a pod back. Once the pod has waited long, it keeps the pod's share from
// later pods, unless services are in the way, which may never give theirs back.
func (p *plan) waitForQuota(w *waiter, cost money) (why events.PodWaiting) {
	t, asked := w.class.team, w.class.usageAt(cost)
	var services events.Usage
	for held := range t.held {
		if held.service {
			services = services.Plus(p.usageOf(held))
		}
	}
	willFit := true
	for i, q := range p.quotas[t.name] {
		if name := usage.Exceeded(q.Hard, events.Usage{}, asked); name != "" {
			return waiting(protocol.ReasonNamespaceQuota, "the pod can never fit the quota %q: it counts as %s of %s, and the limit is %s",
				q.Key.Name, usage.Text(name, usage.Amount(asked, name)), name, usage.Text(name, q.Hard[name]))
		}
		if name := usage.Exceeded(q.Hard, t.charged[i], asked); name != "" && why.Reason == "" {
			why = waiting(protocol.ReasonNamespaceQuota, "the quota %q caps %s at %s, and other pods leave less than the %s that this one needs",
				q.Key.Name, name, usage.Text(name, q.Hard[name]), usage.Text(name, usage.Amount(asked, name)))
		}
		willFit = willFit && usage.Exceeded(q.Hard, services, asked) == ""
	}
	if willFit && !t.saving && p.hasWaitedLong(w) {
		t.saving = true
		t.charge(asked)
	}
	return why
}
