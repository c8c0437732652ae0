package manifest

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/commands"
)

func setDefaults(pod *corev1.Pod) {
	pod.APIVersion, pod.Kind = "v1", "Pod"
	setDefault(&pod.Namespace, commands.DefaultNamespace)

	spec := &pod.Spec
	setDefault(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	setDefault(&spec.DNSPolicy, corev1.DNSClusterFirst)
	setDefault(&spec.SchedulerName, corev1.DefaultSchedulerName)
	setDefault(&spec.SecurityContext, &corev1.PodSecurityContext{})
	setDefault(&spec.EnableServiceLinks, new(corev1.DefaultEnableServiceLinks))
	switch grace := spec.TerminationGracePeriodSeconds; {
	case grace == nil:
		spec.TerminationGracePeriodSeconds = new(int64(corev1.DefaultTerminationGracePeriodSeconds))
	case *grace < 0:
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	for i := range spec.Volumes {
		setVolumeDefaults(&spec.Volumes[i].VolumeSource)
	}
	for c := range containers(spec) {
		setContainerDefaults(c, spec.HostNetwork)
	}
}

func setDefault[T comparable](field *T, value T) { *field = cmp.Or(*field, value) }

func setVolumeDefaults(source *corev1.VolumeSource) {
	switch {
	case *source == corev1.VolumeSource{}:
		source.EmptyDir = &corev1.EmptyDirVolumeSource{}
	case source.HostPath != nil:
		setDefault(&source.HostPath.Type, new(corev1.HostPathUnset))
	case source.Secret != nil:
		setDefault(&source.Secret.DefaultMode, new(corev1.SecretVolumeSourceDefaultMode))
	case source.ConfigMap != nil:
		setDefault(&source.ConfigMap.DefaultMode, new(corev1.ConfigMapVolumeSourceDefaultMode))
	case source.DownwardAPI != nil:
		setDefault(&source.DownwardAPI.DefaultMode, new(corev1.DownwardAPIVolumeSourceDefaultMode))
		setDownwardDefaults(source.DownwardAPI.Items)
	case source.Projected != nil:
		setDefault(&source.Projected.DefaultMode, new(corev1.ProjectedVolumeSourceDefaultMode))
		for _, projection := range source.Projected.Sources {
			if projection.DownwardAPI != nil {
				setDownwardDefaults(projection.DownwardAPI.Items)
			}
		}
	}
}

func setDownwardDefaults(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		if file.FieldRef != nil {
			setDefault(&file.FieldRef.APIVersion, "v1")
		}
	}
}

func setContainerDefaults(c *corev1.Container, hostNetwork bool) {
	setDefault(&c.ImagePullPolicy, defaultPullPolicy(c.Image))
	setDefault(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	setDefault(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	for i := range c.Ports {
		setDefault(&c.Ports[i].Protocol, corev1.ProtocolTCP)
		if hostNetwork {
			setDefault(&c.Ports[i].HostPort, c.Ports[i].ContainerPort)
		}
	}
	for _, variable := range c.Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			setDefault(&from.FieldRef.APIVersion, "v1")
		}
	}
	for probe := range probes(c) {
		setProbeDefaults(probe)
	}
	for hook := range hooks(c) {
		setRequestDefaults(hook.HTTPGet)
	}
	setResourceDefaults(c)
}

func setProbeDefaults(probe *corev1.Probe) {
	setDefault(&probe.TimeoutSeconds, 1)
	setDefault(&probe.PeriodSeconds, 10)
	setDefault(&probe.SuccessThreshold, 1)
	setDefault(&probe.FailureThreshold, 3)
	setRequestDefaults(probe.HTTPGet)
	if probe.GRPC != nil {
		setDefault(&probe.GRPC.Service, new(""))
	}
}

func setRequestDefaults(request *corev1.HTTPGetAction) {
	if request != nil {
		setDefault(&request.Path, "/")
		setDefault(&request.Scheme, corev1.URISchemeHTTP)
	}
}

func setResourceDefaults(c *corev1.Container) {
	for _, amounts := range []corev1.ResourceList{c.Resources.Limits, c.Resources.Requests} {
		for name, amount := range amounts {
			amount.RoundUp(resource.Milli)
			amounts[name] = amount
		}
	}
	for name, limit := range c.Resources.Limits {
		if _, requested := c.Resources.Requests[name]; requested {
			continue
		}
		if c.Resources.Requests == nil {
			c.Resources.Requests = corev1.ResourceList{}
		}
		c.Resources.Requests[name] = limit.DeepCopy()
	}
}

// defaultPullPolicy is Always for the tag "latest", written or implied.
func defaultPullPolicy(image string) corev1.PullPolicy {
	name, _, hasDigest := strings.Cut(image, "@")
	_, tag, hasTag := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	if tag == "latest" || !hasTag && !hasDigest {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}
