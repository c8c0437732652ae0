package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/cellactor/cellactor/actors/quota"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/kube/usage"
)

// Only namespaces with a quota have series of their own. Admins make those, so no user can add series.
var (
	quotaLabels    = []string{"namespace", "quota", "resource"}
	quotaHardGauge = prometheus.NewDesc("cellactor_quota_hard", "The limits of each quota.", quotaLabels, nil)
	quotaUsedGauge = prometheus.NewDesc("cellactor_quota_used", "What is used of each limit.", quotaLabels, nil)
	waitingGauge   = prometheus.NewDesc("cellactor_pods_waiting", "Pods that have no node, in each namespace that has a quota.",
		[]string{"namespace"}, nil)
)

func (c Census) quotas(gauge gauge, waiting map[string]float64) {
	shown := map[string]bool{}
	quota.Kind.In(c.Store.Tables).Each(func(fold *entity.Fold[quota.State]) {
		if !fold.State.Exists() {
			return
		}
		key, used := fold.Key, fold.State.Used()
		for name, limit := range fold.State.Quota.Spec.Hard {
			amount := usage.Amount(used, name)
			gauge(quotaHardGauge, limit.AsApproximateFloat64(), key.Namespace, key.Name, string(name))
			gauge(quotaUsedGauge, amount.AsApproximateFloat64(), key.Namespace, key.Name, string(name))
		}
		if !shown[key.Namespace] {
			shown[key.Namespace] = true
			gauge(waitingGauge, waiting[key.Namespace], key.Namespace)
		}
	})
}
