package protocol

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// BeginDeletion records the deletion of a set of pods.
type BeginDeletion struct {
	ID string
	events.SetDeletionBegun
}

// FinishDeletion says that each pod of a set has recorded its own deletion. Seq is that of the beginning.
type FinishDeletion struct {
	ID  string
	Seq uint64
}

// BeginDown records that every pod and every cell is to be ended.
type BeginDown struct{}

// FinishDown says that nothing is left. Seq is that of the beginning.
type FinishDown struct{ Seq uint64 }

func (m BeginDeletion) To() reactor.Address  { return events.DeletionKey(m.ID) }
func (m FinishDeletion) To() reactor.Address { return events.DeletionKey(m.ID) }
func (BeginDown) To() reactor.Address        { return events.ClusterKey }
func (FinishDown) To() reactor.Address       { return events.ClusterKey }

// DeletionSummary is the Summary of a set's deletion or, with the cluster's Key, of a down.
type DeletionSummary struct {
	Key events.Key
	// Seq and By are those of the commit that began it.
	Seq                uint64
	By                 string
	Members            Members
	GracePeriodSeconds *int64
	// Open says that it has begun, and not finished.
	Open bool
	// Stopping says that the controller is to stop, so a down holds even if it is not Open.
	Stopping bool
}

func (s DeletionSummary) To() reactor.Address { return s.Key }
func (s DeletionSummary) Live() bool          { return s.Open || s.Stopping }

// IsDown tells a down from the deletion of a set.
func (s DeletionSummary) IsDown() bool { return s.Key == events.ClusterKey }

// Covers reports whether a pod is to be deleted. Created is the sequence of the pod's creation.
// A down leaves out daemon pods, which go after their nodes' workloads.
func (s DeletionSummary) Covers(pod *corev1.Pod, created uint64, sharesNode bool) bool {
	if s.IsDown() {
		return !sharesNode
	}
	return created < s.Seq && s.Members.Has(pod)
}

// Members tells which pods are in an events.PodSet.
type Members struct {
	namespace string
	selector  labels.Selector
	pods      map[events.PodRef]bool
}

// MembersOf fails if the set's selector cannot be read. No pod is a member then.
func MembersOf(set events.PodSet) (Members, error) {
	if len(set.Pods) > 0 {
		pods := make(map[events.PodRef]bool, len(set.Pods))
		for _, pod := range set.Pods {
			pods[pod] = true
		}
		return Members{pods: pods}, nil
	}
	selector, err := labels.Parse(set.LabelSelector)
	if err != nil {
		return Members{}, err
	}
	return Members{namespace: set.Namespace, selector: selector}, nil
}

// Has goes by the labels that the pod has now.
func (m Members) Has(pod *corev1.Pod) bool {
	if m.selector == nil {
		return m.pods[events.PodRef{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}]
	}
	return (m.namespace == "" || m.namespace == pod.Namespace) && m.selector.Matches(labels.Set(pod.Labels))
}

// Unselective reports whether labels make no difference to a set that names no pods.
func (m Members) Unselective() bool { return m.selector != nil && m.selector.Empty() }

// Deletions are those that are under way, by their keys.
type Deletions map[events.Key]DeletionSummary

// Update takes in a summary.
func (d Deletions) Update(summary DeletionSummary) {
	if summary.Live() {
		d[summary.Key] = summary
	} else {
		delete(d, summary.Key)
	}
}

// Cover reports whether any of them covers a pod.
func (d Deletions) Cover(pod *corev1.Pod, created uint64, sharesNode bool) bool {
	for _, deletion := range d {
		if deletion.Covers(pod, created, sharesNode) {
			return true
		}
	}
	return false
}

// Halt stops a launch from trying again, for a down. It has to be repeated, because it does nothing while a try is
// under way: the answer to that try tells the outcome sooner than a listing would.
type Halt struct{ Launch string }

func (h Halt) To() reactor.Address { return events.LaunchKey(h.Launch) }
