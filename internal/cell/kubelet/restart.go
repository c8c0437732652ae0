package kubelet

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// FirstBackOff is the kubelet's first wait, for restarts and for pulls.
const FirstBackOff = 10 * time.Second

const (
	longestBackOff = 5 * time.Minute
	// forgiveAfter is how long a run must last for earlier crashes not to count.
	forgiveAfter = 10 * time.Minute
)

// Restarts reports whether a container that ended with the code runs again.
func Restarts(policy corev1.RestartPolicy, exitCode int32) bool {
	return policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && exitCode != 0
}

// BackOff gives the wait after so many failures in a row, counted from 1.
func BackOff(first time.Duration, failures int) time.Duration {
	wait := first
	for ; failures > 1 && wait < longestBackOff; failures-- {
		wait *= 2
	}
	return min(wait, longestBackOff)
}

// RestartDelay takes the count of a container's earlier crashes in a row and the
// length of the run that just ended, and gives the wait and the new count.
func RestartDelay(first time.Duration, crashes int, ran time.Duration) (time.Duration, int) {
	if crashes == 0 || ran >= forgiveAfter {
		return 0, 1
	}
	return BackOff(first, crashes), crashes + 1
}
