package audit

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/kube/usage"
)

// A quotaModel lasts from a quota's creation to its deletion.
type quotaModel struct {
	since  uint64
	hard   corev1.ResourceList
	shares map[events.Claim]events.Usage
}

func (inv *invariants) checkQuota(v *verdict, commit events.Commit, event events.Event) {
	q := inv.quotas[commit.Key()]
	if applied, is := event.(events.QuotaApplied); is && applied.Quota != nil {
		if q == nil {
			q = &quotaModel{since: commit.Seq, shares: map[events.Claim]events.Usage{}}
			inv.quotas[commit.Key()] = q
		}
		q.hard = applied.Quota.Spec.Hard
		return
	}
	v.require(q != nil, "no such quota exists")
	if *v != "" {
		return
	}
	switch e := event.(type) {
	case events.ShareTaken:
		var used events.Usage
		for _, share := range q.shares {
			used = used.Plus(share)
		}
		v.require(!q.counts(e.Claim), "the claim has a share already")
		v.require(e.Adopted || usage.Exceeded(q.hard, used, e.Usage) == "", "the quota is exceeded")
		q.shares[e.Claim] = e.Usage
	case events.ShareReturned:
		p := inv.pods[protocol.PodOf(e.Claim)]
		v.require(q.counts(e.Claim), "the claim has no share")
		v.require(p == nil || !p.held || p.claim != e.Claim, "the pod still holds the claim")
		delete(q.shares, e.Claim)
	case events.QuotaDeleted:
		delete(inv.quotas, commit.Key())
	default:
		v.require(false, foreignEvent)
	}
}

func (q *quotaModel) counts(claim events.Claim) bool {
	_, has := q.shares[claim]
	return has
}

// hasShares reports whether each quota that the pod's attempt names counts it, or has been deleted since.
func (inv *invariants) hasShares(p *podModel) bool {
	for _, named := range p.quotas {
		if q := inv.quotas[events.QuotaKey(p.claim.Namespace, named.Name)]; q != nil && q.since == named.Since && !q.counts(p.claim) {
			return false
		}
	}
	return true
}
