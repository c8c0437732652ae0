package manifest

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// What the downward API offers, beside single labels and annotations.
var (
	variableFields = []string{
		"metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName",
		"status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs",
	}
	fileFields     = []string{"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"}
	resourceFields = []string{
		"limits.cpu", "limits.ephemeral-storage", "limits.memory", "requests.cpu", "requests.ephemeral-storage", "requests.memory",
	}
	cpuDivisors  = []string{"1m", "1"}
	byteDivisors = []string{"1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"}
)

func (v *validator) env(list *field.Path, env []corev1.EnvVar) {
	for i, variable := range env {
		path := list.Index(i)
		v.requiredFormat(path.Child("name"), variable.Name, validation.IsRelaxedEnvVarName)
		switch {
		case variable.ValueFrom == nil:
		case variable.Value != "":
			v.add(field.Forbidden(path.Child("valueFrom"), "may not be specified when `value` is not empty"))
		default:
			v.valueFrom(path.Child("valueFrom"), variable.ValueFrom)
		}
	}
}

func (v *validator) valueFrom(path *field.Path, from *corev1.EnvVarSource) {
	v.add(exactlyOne(path, "source", *from)...)
	switch {
	case from.FieldRef != nil:
		v.fieldRef(path.Child("fieldRef"), from.FieldRef, variableFields)
	case from.ResourceFieldRef != nil:
		v.resourceFieldRef(path.Child("resourceFieldRef"), from.ResourceFieldRef)
	case from.ConfigMapKeyRef != nil:
		v.keyRef(path.Child("configMapKeyRef"), from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key)
	case from.SecretKeyRef != nil:
		v.keyRef(path.Child("secretKeyRef"), from.SecretKeyRef.Name, from.SecretKeyRef.Key)
	}
}

func (v *validator) keyRef(path *field.Path, name, key string) {
	v.reference(path.Child("name"), name)
	v.requiredFormat(path.Child("key"), key, validation.IsConfigMapKey)
}

func (v *validator) envFrom(list *field.Path, sources []corev1.EnvFromSource) {
	for i, source := range sources {
		path := list.Index(i)
		v.format(path.Child("prefix"), source.Prefix, validation.IsRelaxedEnvVarName)
		v.add(exactlyOne(path, "source", source)...)
		if source.ConfigMapRef != nil {
			v.reference(path.Child("configMapRef", "name"), source.ConfigMapRef.Name)
		}
		if source.SecretRef != nil {
			v.reference(path.Child("secretRef", "name"), source.SecretRef.Name)
		}
	}
}

func (v *validator) fieldRef(path *field.Path, ref *corev1.ObjectFieldSelector, offered []string) {
	v.add(oneOf(path.Child("apiVersion"), ref.APIVersion, "v1")...)
	path = path.Child("fieldPath")
	name, key, subscripted := podspec.Subscript(ref.FieldPath)
	switch {
	case !subscripted:
		v.add(oneOf(path, name, offered...)...)
		return
	case name == "metadata.annotations":
		key = strings.ToLower(key)
	case name != "metadata.labels":
		v.add(field.Invalid(path, ref.FieldPath, "only metadata.labels and metadata.annotations take a subscript"))
		return
	}
	for _, problem := range validation.IsQualifiedName(key) {
		v.add(field.Invalid(path, ref.FieldPath, problem))
	}
}

func (v *validator) resourceFieldRef(path *field.Path, ref *corev1.ResourceFieldSelector) {
	named := func(c corev1.Container) bool { return c.Name == ref.ContainerName }
	if ref.ContainerName != "" && !slices.ContainsFunc(v.pod.Containers, named) && !slices.ContainsFunc(v.pod.InitContainers, named) {
		v.add(field.Invalid(path.Child("containerName"), ref.ContainerName, "the pod has no container of this name"))
	}
	if !strings.HasPrefix(ref.Resource, "limits.hugepages-") && !strings.HasPrefix(ref.Resource, "requests.hugepages-") {
		v.add(oneOf(path.Child("resource"), ref.Resource, resourceFields...)...)
	}
	divisors := byteDivisors
	if strings.HasSuffix(ref.Resource, ".cpu") {
		divisors = cpuDivisors
	}
	if !ref.Divisor.IsZero() {
		v.add(oneOf(path.Child("divisor"), ref.Divisor.String(), divisors...)...)
	}
}
