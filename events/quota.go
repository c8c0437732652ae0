package events

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// KindResourceQuota is the kind of a namespace's quota.
const KindResourceQuota Kind = "resourcequota"

// QuotaKey names a ResourceQuota.
func QuotaKey(namespace, name string) Key {
	return Key{Kind: KindResourceQuota, Namespace: namespace, Name: name}
}

// A QuotaRef names a quota of a pod's namespace.
type QuotaRef struct {
	Name string `json:"name"`
	// Since is the sequence of the quota's creation. It keeps a controller that is behind from taking the quota for deleted.
	Since uint64 `json:"since"`
}

// Usage is what pods count for against a quota.
type Usage struct {
	Pods        int64 `json:"pods,omitempty"`
	MilliCPU    int64 `json:"milliCPU,omitempty"`
	MemoryBytes int64 `json:"memoryBytes,omitempty"`
	GPUs        int64 `json:"gpus,omitempty"`
	// MicroDollars is the cost of an hour, in millionths of a US dollar.
	MicroDollars int64 `json:"microDollars,omitempty"`
}

// Plus gives both together.
func (u Usage) Plus(other Usage) Usage {
	return Usage{
		u.Pods + other.Pods, u.MilliCPU + other.MilliCPU, u.MemoryBytes + other.MemoryBytes, u.GPUs + other.GPUs,
		u.MicroDollars + other.MicroDollars,
	}
}

// QuotaApplied creates or replaces a quota. The manifest has its UID.
type QuotaApplied struct {
	Quota *corev1.ResourceQuota `json:"quota"`
}

// ShareTaken counts a claim against the quota.
type ShareTaken struct {
	Claim Claim `json:"claim"`
	Usage Usage `json:"usage"`
	// Adopted says that the pod had its node before the quota came, so it counts even if it does not fit.
	Adopted bool `json:"adopted,omitempty"`
}

// ShareReturned says that the claim has been released.
type ShareReturned struct {
	Claim Claim `json:"claim"`
}

// QuotaDeleted ends the quota, with all of its shares.
type QuotaDeleted struct{}

// ShareGranted is a pod's record that a quota has counted its claim.
type ShareGranted struct {
	Quota string `json:"quota"`
}

var quotaEvents = []Event{QuotaApplied{}, ShareTaken{}, ShareReturned{}, QuotaDeleted{}}

func (QuotaApplied) event()  {}
func (ShareTaken) event()    {}
func (ShareReturned) event() {}
func (QuotaDeleted) event()  {}
func (ShareGranted) event()  {}

// Sentence is for audit log.
func (QuotaApplied) Sentence() string { return "Applied the quota's limits" }

// Sentence is for audit log.
func (e ShareTaken) Sentence() string {
	if e.Adopted {
		return fmt.Sprintf("Began to count the pod %s, which already had a node", e.Claim.Pod)
	}
	return "Gave a share to the pod " + e.Claim.Pod
}

// Sentence is for audit log.
func (e ShareReturned) Sentence() string { return "Took back the share of the pod " + e.Claim.Pod }

// Sentence is for audit log.
func (QuotaDeleted) Sentence() string { return "Deleted, so its limits no longer hold" }

// Sentence is for audit log.
func (e ShareGranted) Sentence() string { return "Got a share of the quota " + e.Quota }
