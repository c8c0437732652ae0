package events

import appsv1 "k8s.io/api/apps/v1"

// DaemonSetApplied creates or changes a DaemonSet. The manifest has its defaults,
// its UID and its generation.
type DaemonSetApplied struct {
	DaemonSet *appsv1.DaemonSet `json:"daemonSet"`
	// Revision identifies the template. A pod with another revision is out of date.
	Revision string `json:"revision"`
}

// DaemonSetCounted records a status that differs from the last.
type DaemonSetCounted struct {
	Status appsv1.DaemonSetStatus `json:"status"`
}

// DaemonSetDeletionRequested starts the deletion of the set's pods.
type DaemonSetDeletionRequested struct{}

// DaemonSetDeleted says that the set's pods are gone, and frees its name.
type DaemonSetDeleted struct{}

var daemonSetEvents = []Event{DaemonSetApplied{}, DaemonSetCounted{}, DaemonSetDeletionRequested{}, DaemonSetDeleted{}}

func (DaemonSetApplied) event()           {}
func (DaemonSetCounted) event()           {}
func (DaemonSetDeletionRequested) event() {}
func (DaemonSetDeleted) event()           {}
