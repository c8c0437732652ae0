package kubelet

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A ProbeKind is what a probe's verdict is used for.
type ProbeKind string

// The kinds of probe.
const (
	Startup   ProbeKind = "startup"
	Liveness  ProbeKind = "liveness"
	Readiness ProbeKind = "readiness"
)

// FirstProbe gives the wait before a probe's first try, in a container of the
// given age. Readiness is tried as soon as it may be. The probes that can kill
// keep to whole periods from the start, the latest that a kubelet would try them.
func FirstProbe(kind ProbeKind, probe *corev1.Probe, age time.Duration) time.Duration {
	earliest := max(Seconds(probe.InitialDelaySeconds), age)
	if kind == Readiness {
		return earliest - age
	}
	period := Seconds(probe.PeriodSeconds)
	return max((earliest+period-1)/period, 1)*period - age
}

// A Streak counts a probe's equal results in a row.
type Streak struct {
	passed bool
	length int32
}

// Add counts a result, and reports whether it has reached its threshold.
func (s *Streak) Add(probe *corev1.Probe, passed bool) bool {
	threshold := probe.FailureThreshold
	if passed {
		threshold = probe.SuccessThreshold
	}
	if passed != s.passed {
		*s = Streak{passed: passed}
	}
	s.length = min(s.length+1, threshold)
	return s.length == threshold
}

// ProbeCommand expands $(VAR) in an exec probe, which sees only the values that
// the manifest spells out.
func ProbeCommand(spec corev1.Container, command []string) []string {
	literal := expander{values: map[string]string{}}
	for _, variable := range spec.Env {
		literal.values[variable.Name] = variable.Value
	}
	return literal.expandAll(command)
}

// Port resolves a probe's or a hook's port, which may be one of the container's by name.
func Port(spec corev1.Container, port intstr.IntOrString) (int, error) {
	if port.Type == intstr.Int {
		return port.IntValue(), nil
	}
	for _, declared := range spec.Ports {
		if declared.Name == port.StrVal {
			return int(declared.ContainerPort), nil
		}
	}
	if number, err := strconv.Atoi(port.StrVal); err == nil {
		return number, nil
	}
	return 0, fmt.Errorf("the container has no port named %q", port.StrVal)
}

// LeastGrace is the time from the stop signal to KILL that a container gets even
// if its grace period is used up.
const LeastGrace = 2 * time.Second

// Grace is the time that a container has to stop. probe is the one that it
// failed, or nil.
func Grace(pod *corev1.Pod, probe *corev1.Probe) time.Duration {
	var own *int64
	if probe != nil {
		own = probe.TerminationGracePeriodSeconds
	}
	return Seconds(*cmp.Or(own, pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds))))
}

// Seconds converts a manifest's count of seconds, which may be too large for a Duration.
func Seconds[N int32 | int64](count N) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(min(int64(count), century)) * time.Second
}
