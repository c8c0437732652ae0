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

// A Cause is why a run ended.
type Cause int

// The causes that bear on a restart.
const (
	// Exited leaves it to the exit code.
	Exited Cause = iota
	// Unhealthy failed its startup or liveness probe.
	Unhealthy
	// Replaced has a new image.
	Replaced
)

// Restarts reports whether a container runs again, in a pod that is not stopping.
func Restarts(policy corev1.RestartPolicy, role Role, cause Cause, exitCode int32) bool {
	switch {
	case role == Sidecar || cause == Replaced:
		return true
	case policy == corev1.RestartPolicyNever:
		return false
	default:
		return exitCode != 0 || cause == Unhealthy || role == Regular && policy == corev1.RestartPolicyAlways
	}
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
