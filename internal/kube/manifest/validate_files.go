package manifest

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// These keep the record of a pod's files well within one commit.
const (
	maxArtifacts     = 32
	maxArtifactBytes = 1024
	maxFileVolumes   = 32
)

var artifactsPath = metadataPath.Child("annotations").Key(podspec.ArtifactsAnnotation)

// files checks what goes into a pod, and what is to come out.
func (v *validator) files(pod *corev1.Pod) {
	if count := len(podspec.FileVolumes(pod)); count > maxFileVolumes {
		v.add(field.Forbidden(specPath.Child("volumes"), fmt.Sprintf("at most %d may have the driver %s", maxFileVolumes, podspec.Driver)))
		return
	}
	caches := sets.New[string]()
	for i, volume := range pod.Spec.Volumes {
		if volume.CSI != nil && volume.CSI.Driver == podspec.Driver {
			path := specPath.Child("volumes").Index(i).Child("csi", "volumeAttributes")
			v.fileVolume(path, volume.CSI.VolumeAttributes, pod.Name)
			v.unique(path.Key(podspec.CacheAttribute), volume.CSI.VolumeAttributes[podspec.CacheAttribute], caches)
		}
	}
	if text, set := pod.Annotations[podspec.ArtifactsAnnotation]; set {
		v.artifacts(pod, strings.Fields(text))
	}
}

func (v *validator) fileVolume(path *field.Path, attributes map[string]string, podName string) {
	sources := 0
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		switch value := attributes[key]; key {
		case podspec.UploadAttribute, podspec.CacheAttribute:
			sources++
			v.reference(path.Key(key), value)
		case podspec.ArtifactsOfAttribute:
			sources++
			v.producer(path.Key(key), value, podName)
		case podspec.FallbackAttribute:
			v.reference(path.Key(key), value)
			if attributes[podspec.CacheAttribute] == "" {
				v.add(field.Forbidden(path.Key(key), "only a cache has a fallback"))
			}
		default:
			v.add(field.Forbidden(path.Key(key), "no such attribute; there are upload, artifactsOf, cache and fallback"))
		}
	}
	if sources != 1 {
		v.add(field.Required(path, "exactly one of upload, artifactsOf and cache"))
	}
}

func (v *validator) producer(path *field.Path, value, podName string) {
	if name, isJob := strings.CutPrefix(value, podspec.JobPrefix); isJob && isJobName(name) {
		return
	}
	switch name, isPod := strings.CutPrefix(value, "pod/"); {
	case !isPod || len(validation.IsDNS1123Subdomain(name)) > 0:
		v.add(field.Invalid(path, value, "must be pod/NAME or job/NAME"))
	case name == podName:
		v.add(field.Invalid(path, value, "a pod cannot wait for its own artifacts"))
	}
}

func (v *validator) artifacts(pod *corev1.Pod, words []string) {
	if len(words) == 0 || len(words) > maxArtifacts {
		v.add(field.Forbidden(artifactsPath, fmt.Sprintf("must have from 1 to %d paths, with spaces between them", maxArtifacts)))
		return
	}
	artifacts := podspec.Artifacts(pod)
	for i, artifact := range artifacts {
		if problem := artifactProblem(pod, words[i], artifact); problem != "" {
			v.add(field.Invalid(artifactsPath, clip(words[i]), problem))
		} else if slices.Contains(artifacts[:i], artifact) {
			v.add(field.Duplicate(artifactsPath, words[i]))
		}
	}
}

func artifactProblem(pod *corev1.Pod, word string, artifact events.Artifact) string {
	switch {
	case len(word) > maxArtifactBytes:
		return fmt.Sprintf("must have at most %d bytes", maxArtifactBytes)
	case !strings.HasPrefix(artifact.Path, "/") || strings.ContainsRune(word, 0):
		return "must be an absolute path in the container; spaces part one path from the next, so write ? for a space in a name"
	case neverClimbs(word) != nil:
		return "must not contain '..'"
	case strings.Contains(word, ",/") && !strings.Contains(word, "{"):
		return "must be one path; put a space between paths, and no comma"
	case !doublestar.ValidatePattern(artifact.Path):
		return "is not a valid glob"
	case strings.HasPrefix(word, "/") && len(pod.Spec.Containers) > 1:
		return "must be CONTAINER:PATH, since the pod has several containers"
	case !podspec.HasContainer(pod, artifact.Container):
		return fmt.Sprintf("the pod has no container %q", artifact.Container)
	case isInProjection(pod, artifact):
		return "lies in the mount of a Secret, ConfigMap, downwardAPI or projected volume, below which nothing is saved"
	}
	return ""
}

func isInProjection(pod *corev1.Pod, artifact events.Artifact) bool {
	covers := func(mount corev1.VolumeMount) bool {
		isBelow := strings.HasPrefix(artifact.Path+"/", path.Join("/", mount.MountPath)+"/")
		return isBelow && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.Name == mount.Name && (v.Secret != nil || v.ConfigMap != nil || v.DownwardAPI != nil || v.Projected != nil)
		})
	}
	return slices.ContainsFunc(podspec.Containers(pod), func(c corev1.Container) bool {
		return c.Name == artifact.Container && slices.ContainsFunc(c.VolumeMounts, covers)
	})
}

// files refuses other storage drivers, and warns of what would never take effect.
func (s *supportCheck) files(annotations map[string]string) {
	for i, volume := range s.pod.Volumes {
		path := specPath.Child("volumes").Index(i).Child("csi")
		switch {
		case volume.CSI == nil:
		case volume.CSI.Driver != podspec.Driver:
			s.refuse(path.Child("driver"), noStorage.reason, noStorage.remedy)
		case !isMounted(s.pod, volume.Name):
			s.warn(path, "no container mounts the volume")
		}
	}
	neverFails := s.pod.RestartPolicy != corev1.RestartPolicyNever && s.pod.ActiveDeadlineSeconds == nil
	if annotations[annotation.KeepOnFailureKey] != "" && neverFails {
		s.warn(metadataPath.Child("annotations").Key(annotation.KeepOnFailureKey),
			"a container that fails is restarted, since restartPolicy is not Never")
	}
}

func isMounted(spec *corev1.PodSpec, volume string) bool {
	for c := range containers(spec) {
		if slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume }) {
			return true
		}
	}
	return false
}
