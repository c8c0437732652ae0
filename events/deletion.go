package events

// DeletionKey names one deletion of a set of pods.
func DeletionKey(id string) Key { return Key{Kind: KindDeletion, Name: id} }

// A PodSet is the listed Pods, if there are any. Otherwise it is every pod in the Namespace that
// matches the LabelSelector. An empty Namespace means all namespaces.
type PodSet struct {
	Namespace     string   `json:"namespace,omitempty"`
	LabelSelector string   `json:"labelSelector,omitempty"`
	Pods          []PodRef `json:"pods,omitempty"`
}

// A PodRef names one pod, and no later pod of that name.
type PodRef struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
}

// SetDeletionBegun starts the deletion of the set's pods that were created before it. None of them is
// started from here on, and each gets a DeletionRequested of its own.
type SetDeletionBegun struct {
	PodSet
	// Count is how many pods the set had. With none, the same commit finishes the deletion.
	Count              int    `json:"count"`
	GracePeriodSeconds *int64 `json:"gracePeriodSeconds,omitempty"`
}

// SetDeletionFinished says that every pod of the set has its DeletionRequested, or is gone.
type SetDeletionFinished struct{}

var deletionEvents = []Event{SetDeletionBegun{}, SetDeletionFinished{}}

func (SetDeletionBegun) event()    {}
func (SetDeletionFinished) event() {}
