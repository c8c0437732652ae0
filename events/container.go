package events

// These events tell what happened to a container, where the pod's status has no field for it.

// ImagePulled says that the node has downloaded a container's image.
type ImagePulled struct {
	Container string `json:"container"`
	Image     string `json:"image"`
	Millis    int64  `json:"millis"`
}

// A Check is one of a container's probes or hooks.
type Check string

// The checks.
const (
	StartupProbe   Check = "startup probe"
	LivenessProbe  Check = "liveness probe"
	ReadinessProbe Check = "readiness probe"
	PostStartHook  Check = "postStart hook"
	PreStopHook    Check = "preStop hook"
)

// Checks lists every Check.
func Checks() []Check {
	return []Check{StartupProbe, LivenessProbe, ReadinessProbe, PostStartHook, PreStopHook}
}

// CheckFailed says that a probe or a hook has failed. A check that keeps failing is recorded less and less often.
type CheckFailed struct {
	Container string `json:"container"`
	Check     Check  `json:"check"`
	// Count includes this failure, and those of the attempt that were not recorded.
	Count int `json:"count"`
	// Stops says that the container is being stopped for this failure.
	Stops bool `json:"stops,omitempty"`
	// Output says what went wrong, with what a command printed. In the log, it is the subject at which that text is stored.
	Output string `json:"output,omitempty"`
}

// SameCheck reports whether two failures are of the same check of the same container.
func (e CheckFailed) SameCheck(other CheckFailed) bool {
	return e.Container == other.Container && e.Check == other.Check
}

func (ImagePulled) event() {}
func (CheckFailed) event() {}
