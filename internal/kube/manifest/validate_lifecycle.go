package manifest

import (
	"math"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

var linuxSignal = regexp.MustCompile(`^SIG(ABRT|ALRM|BUS|CHLD|CLD|CONT|FPE|HUP|ILL|INT|IO|IOT|KILL|PIPE|POLL|PROF|PWR|QUIT|` +
	`SEGV|STKFLT|STOP|SYS|TERM|TRAP|TSTP|TTIN|TTOU|URG|USR1|USR2|VTALRM|WINCH|XCPU|XFSZ|RTMIN(\+([1-9]|1[0-5]))?|RTMAX(-([1-9]|1[0-4]))?)$`)

// lifecycle checks a container's restart policy, probes and hooks.
func (v *validator) lifecycle(path *field.Path, c *corev1.Container, isInit bool) {
	if isInit {
		v.add(optionalOneOf(path.Child("restartPolicy"), c.RestartPolicy, corev1.ContainerRestartPolicyAlways)...)
	} else if c.RestartPolicy != nil {
		v.add(field.Forbidden(path.Child("restartPolicy"), "may not be set for non-init containers; remove it, and set spec.restartPolicy"))
	}
	const notForInit = "may not be set for init containers without restartPolicy=Always"
	runsToItsEnd := isInit && !podspec.IsSidecar(*c)
	for probe, name := range probes(c) {
		if runsToItsEnd {
			v.add(field.Forbidden(path.Child(name), notForInit))
		} else {
			v.probe(path.Child(name), probe, probe == c.ReadinessProbe)
		}
	}
	path = path.Child("lifecycle")
	switch {
	case c.Lifecycle == nil:
	case runsToItsEnd:
		v.add(field.Forbidden(path, notForInit))
	default:
		for hook, name := range hooks(c) {
			v.hook(path.Child(name), hook)
		}
		v.stopSignal(path.Child("stopSignal"), c.Lifecycle.StopSignal)
	}
}

func (v *validator) probe(path *field.Path, probe *corev1.Probe, isReadiness bool) {
	v.add(exactlyOne(path, "handler type", probe.ProbeHandler)...)
	v.actions(path, probe.Exec, probe.HTTPGet)
	if probe.TCPSocket != nil {
		v.port(path.Child("tcpSocket", "port"), probe.TCPSocket.Port)
	}
	if probe.GRPC != nil {
		v.port(path.Child("grpc", "port"), intstr.FromInt32(probe.GRPC.Port))
	}
	v.between(path.Child("initialDelaySeconds"), int64(probe.InitialDelaySeconds), 0, math.MaxInt32)
	v.between(path.Child("timeoutSeconds"), int64(probe.TimeoutSeconds), 1, math.MaxInt32)
	v.between(path.Child("periodSeconds"), int64(probe.PeriodSeconds), 1, math.MaxInt32)
	v.between(path.Child("failureThreshold"), int64(probe.FailureThreshold), 1, math.MaxInt32)
	if isReadiness {
		v.between(path.Child("successThreshold"), int64(probe.SuccessThreshold), 1, math.MaxInt32)
	} else if probe.SuccessThreshold != 1 {
		v.add(field.Invalid(path.Child("successThreshold"), probe.SuccessThreshold, "must be 1"))
	}
	grace := probe.TerminationGracePeriodSeconds
	path = path.Child("terminationGracePeriodSeconds")
	switch {
	case grace == nil:
	case isReadiness:
		v.add(field.Invalid(path, *grace, "must not be set for readinessProbes"))
	default:
		v.between(path, *grace, 1, maxGraceSeconds)
	}
}

func (v *validator) hook(path *field.Path, hook *corev1.LifecycleHandler) {
	v.add(exactlyOne(path, "handler type", *hook)...)
	v.actions(path, hook.Exec, hook.HTTPGet)
	if sleep, grace := hook.Sleep, *v.pod.TerminationGracePeriodSeconds; sleep != nil && (sleep.Seconds < 0 || sleep.Seconds > grace) {
		v.add(field.Invalid(path.Child("sleep", "seconds"), sleep.Seconds, "must be from 0 to the pod's terminationGracePeriodSeconds"))
	}
}

func (v *validator) actions(path *field.Path, exec *corev1.ExecAction, request *corev1.HTTPGetAction) {
	if exec != nil && len(exec.Command) == 0 {
		v.add(field.Required(path.Child("exec", "command"), ""))
	}
	if request == nil {
		return
	}
	path = path.Child("httpGet")
	v.port(path.Child("port"), request.Port)
	v.add(oneOf(path.Child("scheme"), request.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)...)
	for i, header := range request.HTTPHeaders {
		name := path.Child("httpHeaders").Index(i).Child("name")
		v.requiredFormat(name, header.Name, validation.IsHTTPHeaderName)
	}
}

func (v *validator) stopSignal(path *field.Path, signal *corev1.Signal) {
	switch {
	case signal == nil:
	case !linuxSignal.MatchString(string(*signal)):
		v.add(field.Invalid(path, *signal, "must be the name of a Linux signal, such as SIGQUIT"))
	case v.pod.OS == nil:
		v.add(field.Forbidden(path, "may not be set for containers with empty `spec.os.name`; set that to linux"))
	}
}
