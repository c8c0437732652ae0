package events

import appsv1 "k8s.io/api/apps/v1"

// DaemonSetApplied creates or changes a DaemonSet. The manifest has its defaults,
// its UID and its generation.
type DaemonSetApplied struct {
	DaemonSet *appsv1.DaemonSet `json:"daemonSet"`
	// Revision names the template. A pod with another is out of date.
	Revision string `json:"revision"`
}

// DaemonSetCounted records a status that differs from the last.
type DaemonSetCounted struct {
	Status appsv1.DaemonSetStatus `json:"status"`
}

// DaemonSetDeletionRequested has its pods deleted.
type DaemonSetDeletionRequested struct{}

// DaemonSetDeleted says that they are gone, and frees its name.
type DaemonSetDeleted struct{}

var daemonSetEvents = []Event{DaemonSetApplied{}, DaemonSetCounted{}, DaemonSetDeletionRequested{}, DaemonSetDeleted{}}

func (DaemonSetApplied) event()           {}
func (DaemonSetCounted) event()           {}
func (DaemonSetDeletionRequested) event() {}
func (DaemonSetDeleted) event()           {}
