package pod

import (
	corev1 "k8s.io/api/core/v1"
)

// wasDisrupted reports whether the pod has failed because of what happened to its node, and not because of what it did.
func (s State) wasDisrupted() bool {
	if s.Final == nil || s.Final.Phase != corev1.PodFailed {
		return false
	}
	switch s.Final.Reason {
	case reasonInterrupted, reasonCellLost, reasonOutcomeUnknown, reasonNotFound:
		return true
	case reasonEvicted: // A node evicts a pod by itself only for what that pod has written.
		return s.Attempt.Eviction != nil
	}
	return false
}
