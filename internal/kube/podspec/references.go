package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
)

// References names every Secret and ConfigMap that the pod uses, each once. Its
// cell may read these and no others.
func References(pod *corev1.Pod) []events.Key {
	var keys []events.Key
	EachReference(pod, func(kind events.Kind, name *string) {
		keys = append(keys, events.Key{Kind: kind, Namespace: pod.Namespace, Name: *name})
	})
	slices.SortFunc(keys, events.Key.Compare)
	return slices.Compact(keys)
}

// EachReference visits every field of the pod that names a Secret or a ConfigMap.
func EachReference(pod *corev1.Pod, visit func(kind events.Kind, name *string)) {
	secret := func(name *string) { visit(events.KindSecret, name) }
	configMap := func(name *string) { visit(events.KindConfigMap, name) }
	for i, reference := range pod.Spec.ImagePullSecrets {
		if reference.Name != "" {
			secret(&pod.Spec.ImagePullSecrets[i].Name)
		}
	}
	for _, c := range Containers(pod) {
		envReferences(c, secret, configMap)
	}
	for _, volume := range pod.Spec.Volumes {
		volumeReferences(volume, secret, configMap)
	}
}

func envReferences(c corev1.Container, secret, configMap func(*string)) {
	for _, source := range c.EnvFrom {
		if source.SecretRef != nil {
			secret(&source.SecretRef.Name)
		}
		if source.ConfigMapRef != nil {
			configMap(&source.ConfigMapRef.Name)
		}
	}
	for _, variable := range c.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.SecretKeyRef != nil:
			secret(&from.SecretKeyRef.Name)
		case from.ConfigMapKeyRef != nil:
			configMap(&from.ConfigMapKeyRef.Name)
		}
	}
}

func volumeReferences(volume corev1.Volume, secret, configMap func(*string)) {
	switch {
	case volume.Secret != nil:
		secret(&volume.Secret.SecretName)
	case volume.ConfigMap != nil:
		configMap(&volume.ConfigMap.Name)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				secret(&source.Secret.Name)
			}
			if source.ConfigMap != nil {
				configMap(&source.ConfigMap.Name)
			}
		}
	}
}
