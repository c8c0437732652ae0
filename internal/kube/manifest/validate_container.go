package manifest

import (
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// maxAmount keeps the sum of a pod's amounts within 64 bits, even in thousandths.
const maxAmount = 64 << 40

// minMemoryLimit is less than runc itself needs to start a container.
const minMemoryLimit = 1 << 20

func (v *validator) container(path *field.Path, c *corev1.Container, volumes sets.Set[string]) {
	v.required(path.Child("image"), c.Image)
	if c.Image != strings.TrimSpace(c.Image) {
		v.add(field.Invalid(path.Child("image"), c.Image, "must not start or end with white space"))
	}
	v.add(oneOf(path.Child("imagePullPolicy"), c.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)...)
	v.add(oneOf(path.Child("terminationMessagePolicy"), c.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)...)
	v.ports(path.Child("ports"), c.Ports)
	v.env(path.Child("env"), c.Env)
	v.envFrom(path.Child("envFrom"), c.EnvFrom)
	v.mounts(path.Child("volumeMounts"), c, volumes)
	v.security(path.Child("securityContext"), c.SecurityContext)
	v.resources(path.Child("resources"), c.Resources)
}

func (v *validator) ports(list *field.Path, ports []corev1.ContainerPort) {
	names := sets.New[string]()
	for i, port := range ports {
		path := list.Index(i)
		v.format(path.Child("name"), port.Name, validation.IsValidPortName)
		v.unique(path.Child("name"), port.Name, names)
		v.port(path.Child("containerPort"), intstr.FromInt32(port.ContainerPort))
		if port.HostPort != 0 {
			v.port(path.Child("hostPort"), intstr.FromInt32(port.HostPort))
		}
		if v.pod.HostNetwork && port.HostPort != port.ContainerPort {
			v.add(field.Invalid(path.Child("hostPort"), port.HostPort, "must match `containerPort` when `hostNetwork` is true"))
		}
		v.format(path.Child("hostIP"), port.HostIP, isAddress)
		v.add(oneOf(path.Child("protocol"), port.Protocol, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)...)
	}
}

func (v *validator) port(path *field.Path, port intstr.IntOrString) {
	if port.Type == intstr.Int {
		v.between(path, int64(port.IntVal), 1, math.MaxUint16)
		return
	}
	v.requiredFormat(path, port.StrVal, validation.IsValidPortName)
}

func (v *validator) resources(path *field.Path, resources corev1.ResourceRequirements) {
	if limit := resources.Limits.Memory(); limit.Sign() > 0 && limit.CmpInt64(minMemoryLimit) < 0 {
		v.add(field.Invalid(path.Child("limits").Key(string(corev1.ResourceMemory)), limit.String(),
			"must be at least 1Mi, or no container can start"+suggestMebibytes(*limit)))
	}
	// Every limit has a request by now. A request that was copied from its limit is not blamed a second time.
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request := resources.Requests[name]
		limit, limited := resources.Limits[name]
		requestPath := path.Child("requests").Key(string(name))
		if limited {
			v.amount(path.Child("limits").Key(string(name)), limit)
		}
		switch {
		case name == podspec.GPU && (!limited || request.Cmp(limit) != 0 || isFractional(limit)):
			v.add(field.Invalid(requestPath, request.String(), "must be a whole number, with a limit that is the same"))
		case limited && request.Cmp(limit) > 0:
			v.add(field.Invalid(requestPath, request.String(), "must not be above the limit of "+limit.String()))
		case !limited || request.Cmp(limit) < 0:
			v.amount(requestPath, request)
		}
	}
}

func (v *validator) amount(path *field.Path, amount resource.Quantity) {
	if amount.Sign() < 0 || amount.CmpInt64(maxAmount) > 0 {
		v.add(field.Invalid(path, amount.String(), "must be from 0 to 64Ti"))
	}
}
