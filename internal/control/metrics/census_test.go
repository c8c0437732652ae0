package metrics_test

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/quota"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/metrics"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

func TestTheCostCountsEachCellUntilItIsTerminated(t *testing.T) {
	store := readmodel.NewStore()
	add := func(name string, price float64, history ...events.Event) {
		history = append([]events.Event{events.NodeRegistered{Machine: events.Machine{ID: name, HourlyPrice: price}}}, history...)
		store.Nodes.Put(new(entity.Fold[node.State]{Key: events.NodeKey(name)}.ApplyCommit(node.Rules{}, events.Commit{Seq: 1, Events: history})))
	}
	ready := events.ReadinessChanged{Ready: corev1.ConditionTrue}
	add("booting", 1)
	add("idle", 2, ready)
	add("claimed", 4, ready, events.SlotClaimed{Claim: events.Claim{Slot: "workload"}})
	add("ending", 8, ready, events.NodeEnding{})
	add("gone", 16, ready, events.NodeEnding{}, events.NodeTerminated{})
	census := metrics.Census{Store: &store, Paused: func() bool { return false }, Log: func() (uint64, uint64, error) { return 300, 100, nil }}
	registry := metrics.New().Registry
	registry.MustRegister(census)
	testbed.Must(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP cellactor_cost_dollars_per_hour The prices of the cells that exist, by whether they are idle.
# TYPE cellactor_cost_dollars_per_hour gauge
cellactor_cost_dollars_per_hour{use="busy"} 13
cellactor_cost_dollars_per_hour{use="idle"} 2
# HELP cellactor_log_fullness_ratio The log's size over that at which new pods will be refused.
# TYPE cellactor_log_fullness_ratio gauge
cellactor_log_fullness_ratio 0.75
`), "cellactor_cost_dollars_per_hour", "cellactor_log_fullness_ratio"))
}

func TestAQuotaShowsWhatIsUsed(t *testing.T) {
	store := readmodel.NewStore()
	hard := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
	history := events.List{
		events.QuotaApplied{Quota: &corev1.ResourceQuota{Spec: corev1.ResourceQuotaSpec{Hard: hard}}},
		events.ShareTaken{Usage: events.Usage{Pods: 1, MilliCPU: 1500}},
	}
	fold := entity.Fold[quota.State]{Key: events.QuotaKey("red", "limits")}.ApplyCommit(quota.Rules{}, events.Commit{Seq: 1, Events: history})
	quota.Kind.In(store.Tables).Put(&fold)
	registry := metrics.New().Registry
	registry.MustRegister(metrics.Census{
		Store: &store, Paused: func() bool { return false }, Log: func() (uint64, uint64, error) { return 0, 0, nil },
	})
	testbed.Must(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP cellactor_quota_used What is used of each limit.
# TYPE cellactor_quota_used gauge
cellactor_quota_used{namespace="red",quota="limits",resource="cpu"} 1.5
`), "cellactor_quota_used"))
}
