package manifest

import (
	"math"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

var sysctlName = regexp.MustCompile(`^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$`)

func (v *validator) podSecurity() {
	path, security := specPath.Child("securityContext"), v.pod.SecurityContext
	v.id(path.Child("runAsUser"), security.RunAsUser)
	v.id(path.Child("runAsGroup"), security.RunAsGroup)
	v.id(path.Child("fsGroup"), security.FSGroup)
	for i, group := range security.SupplementalGroups {
		v.id(path.Child("supplementalGroups").Index(i), &group)
	}
	v.add(optionalOneOf(path.Child("supplementalGroupsPolicy"), security.SupplementalGroupsPolicy,
		corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)...)
	v.add(optionalOneOf(path.Child("fsGroupChangePolicy"), security.FSGroupChangePolicy,
		corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)...)
	v.add(optionalOneOf(path.Child("seLinuxChangePolicy"), security.SELinuxChangePolicy,
		corev1.SELinuxChangePolicyRecursive, corev1.SELinuxChangePolicyMountOption)...)
	v.seccomp(path.Child("seccompProfile"), security.SeccompProfile)
	if v.pod.HostPID && podspec.IsTrue(v.pod.ShareProcessNamespace) {
		v.add(field.Invalid(specPath.Child("shareProcessNamespace"), true, "ShareProcessNamespace and HostPID cannot both be enabled"))
	}
	names := sets.New[string]()
	for i, sysctl := range security.Sysctls {
		path := path.Child("sysctls").Index(i).Child("name")
		v.unique(path, podspec.SysctlName(sysctl.Name), names)
		switch name := sysctl.Name; {
		case len(name) > validation.DNS1123SubdomainMaxLength || !sysctlName.MatchString(name):
			v.add(field.Invalid(path, name, "must be the name of a sysctl, such as net.ipv4.tcp_syncookies"))
		case v.pod.HostNetwork && podspec.IsNetworkSysctl(name):
			v.add(field.Invalid(path, name, "may not be specified when 'hostNetwork' is true"))
		case v.pod.HostIPC && podspec.IsIPCSysctl(name):
			v.add(field.Invalid(path, name, "may not be specified when 'hostIPC' is true"))
		}
	}
}

func (v *validator) security(path *field.Path, security *corev1.SecurityContext) {
	if security == nil {
		return
	}
	v.id(path.Child("runAsUser"), security.RunAsUser)
	v.id(path.Child("runAsGroup"), security.RunAsGroup)
	v.add(optionalOneOf(path.Child("procMount"), security.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)...)
	v.seccomp(path.Child("seccompProfile"), security.SeccompProfile)
	if allowed := security.AllowPrivilegeEscalation; allowed == nil || *allowed {
		return
	}
	if podspec.IsTrue(security.Privileged) {
		v.add(field.Forbidden(path, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true"))
	}
	if security.Capabilities != nil && slices.Contains(security.Capabilities.Add, "CAP_SYS_ADMIN") {
		v.add(field.Forbidden(path, "cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN"))
	}
}

func (v *validator) id(path *field.Path, id *int64) {
	if id != nil {
		v.between(path, *id, 0, math.MaxInt32)
	}
}

func (v *validator) seccomp(path *field.Path, profile *corev1.SeccompProfile) {
	if profile == nil {
		return
	}
	v.add(oneOf(path.Child("type"), profile.Type,
		corev1.SeccompProfileTypeLocalhost, corev1.SeccompProfileTypeRuntimeDefault, corev1.SeccompProfileTypeUnconfined)...)
	if profile.Type == corev1.SeccompProfileTypeLocalhost && profile.LocalhostProfile == nil {
		v.add(field.Required(path.Child("localhostProfile"), "must be set when seccomp type is Localhost"))
	}
}
