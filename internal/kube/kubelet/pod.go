package kubelet

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Role is a container's part in its pod.
type Role int

// The roles. A sidecar is an init container that goes on beside those after it.
const (
	Regular Role = iota
	Init
	Sidecar
)

// A Stage is how far a container has come, over all of its runs.
type Stage int

// The stages, in order.
const (
	// Queued waits for the containers before it.
	Queued Stage = iota
	// Held is in its first start, which a postStart hook makes the next wait for.
	Held
	// Active runs, or will try to.
	Active
	// Finished will not run again.
	Finished
)

// A Member is a container in its pod.
type Member struct {
	Container
	Role  Role
	Stage Stage
}

func (m Member) busy() bool { return m.Stage == Held || m.Stage == Active }

func (m Member) succeeded() bool {
	return m.Status.State.Terminated != nil && m.Status.State.Terminated.ExitCode == 0
}

// cleared reports whether the container lets the next one start.
func (m Member) cleared() bool {
	switch m.Role {
	case Init:
		return m.Stage == Finished && m.succeeded()
	case Sidecar:
		return *m.Status.Started
	default:
		return m.Stage > Held
	}
}

// A Pod is all that a pod's next steps and its status derive from.
type Pod struct {
	// Members has the init containers first.
	Members []Member
	Gates   []corev1.PodReadinessGate
	// The addresses are empty until the pod has a sandbox.
	Address, HostAddress string
	// LoopbackOnly says why the sandbox has no network, if it has none.
	LoopbackOnly string
	StartTime    time.Time
	// Stopping lets nothing start. Expired says that the deadline was the cause.
	Stopping, Expired bool
	// Evicted is the message of an eviction, if that was the cause.
	Evicted string
	// LacksInput says why a volume could not be filled, if that was the cause.
	LacksInput string
	// Unsettled holds the final phase back, as while files are saved.
	Unsettled bool
}

// Next gives the container whose turn to start has come, if there is one.
func (p Pod) Next() (index int, due bool) {
	index = slices.IndexFunc(p.Members, func(m Member) bool { return m.Stage == Queued })
	return index, !p.Stopping && (index == 0 || index > 0 && p.Members[index-1].cleared())
}

// Done reports whether the pod's outcome is settled, so that its sidecars must stop.
func (p Pod) Done() bool {
	done := true
	for _, m := range p.Members {
		if m.Role == Init && m.Stage == Finished && !m.succeeded() {
			return true
		}
		done = done && (m.Role != Regular || m.Stage == Finished)
	}
	return done
}

// MaySignal reports whether a container's turn to stop has come. When a pod
// stops, a sidecar outlasts all that started after it.
func (p Pod) MaySignal(index int) bool {
	return !p.Stopping || p.Members[index].Role != Sidecar || !slices.ContainsFunc(p.Members[index+1:], Member.busy)
}

func (p Pod) over() bool {
	return p.Stopping && !p.Unsettled && !slices.ContainsFunc(p.Members, Member.busy)
}

// uninitialized names the init containers that the others still wait for.
func (p Pod) uninitialized() (names []string) {
	for _, m := range p.Members {
		if m.Role == Regular && m.Stage != Queued {
			return nil
		}
		if m.Role != Regular && !m.cleared() {
			names = append(names, m.Status.Name)
		}
	}
	return names
}

// Phase is Running from when every regular container has started once, and final
// only when nothing runs or will run. Only regular containers' exit codes count.
func (p Pod) Phase() corev1.PodPhase {
	pending, failed := false, p.Expired || p.Evicted != ""
	for _, m := range p.Members {
		if m.Role == Regular {
			pending = pending || !m.hasRun()
			failed = failed || !(Member{Container: m.Abandon()}).succeeded()
		}
	}
	switch over := p.over(); {
	case over && failed:
		return corev1.PodFailed
	case over:
		return corev1.PodSucceeded
	case pending:
		return corev1.PodPending
	default:
		return corev1.PodRunning
	}
}

// Status gives the status that follows previous, whose times it keeps for
// whatever has not changed.
func (p Pod) Status(previous corev1.PodStatus, now time.Time) corev1.PodStatus {
	status := corev1.PodStatus{Phase: p.Phase(), StartTime: new(metav1.NewTime(p.StartTime))}
	over, initialized := p.over(), len(p.uninitialized()) == 0
	if over && p.Expired {
		status.Reason, status.Message = "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
	}
	if over && p.Evicted != "" {
		status.Reason, status.Message = "Evicted", p.Evicted
	}
	if over && p.LacksInput != "" {
		status.Reason, status.Message = InputUnavailable, p.LacksInput
	}
	if p.HostAddress != "" {
		status.HostIP, status.HostIPs = p.HostAddress, []corev1.HostIP{{IP: p.HostAddress}}
	}
	if p.Address != "" {
		status.PodIP, status.PodIPs = p.Address, []corev1.PodIP{{IP: p.Address}}
	}
	for _, m := range p.Members {
		// What a pod never got to is left waiting, as on a kubelet.
		if over && (initialized || m.hasRun()) {
			m.Container = m.Abandon()
		}
		if m.Role == Init {
			m.Status.Ready = m.succeeded()
		}
		if m.Role == Regular {
			status.ContainerStatuses = append(status.ContainerStatuses, m.Status)
		} else {
			status.InitContainerStatuses = append(status.InitContainerStatuses, m.Status)
		}
	}
	status.Conditions = p.conditions(status.Phase)
	dateConditions(status.Conditions, previous.Conditions, now)
	return status
}
