package podspec

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
)

// Driver is the CSI driver of the volumes that are filled from the file store.
const Driver = "cellactor"

// The attributes of such a volume. It has one of the first three, and only a cache has a fallback.
const (
	UploadAttribute      = "upload"
	ArtifactsOfAttribute = "artifactsOf"
	CacheAttribute       = "cache"
	FallbackAttribute    = "fallback"
)

// ArtifactsAnnotation lists a pod's artifacts, with white space between them. Each is PATH or CONTAINER:PATH.
const ArtifactsAnnotation = "cellactor/artifacts"

// A FileVolume is an emptyDir that is filled before any container starts.
type FileVolume struct {
	Name                                 string
	Upload, ArtifactsOf, Cache, Fallback string
}

// FileVolumes gives the pod's volumes of the Driver.
func FileVolumes(pod *corev1.Pod) (volumes []FileVolume) {
	for _, v := range pod.Spec.Volumes {
		if v.CSI != nil && v.CSI.Driver == Driver {
			attributes := v.CSI.VolumeAttributes
			volumes = append(volumes, FileVolume{
				Name: v.Name, Upload: attributes[UploadAttribute], ArtifactsOf: attributes[ArtifactsOfAttribute],
				Cache: attributes[CacheAttribute], Fallback: attributes[FallbackAttribute],
			})
		}
	}
	return volumes
}

// Artifacts gives what the pod wants saved. A path that names no container is the first container's.
func Artifacts(pod *corev1.Pod) (artifacts []events.Artifact) {
	for word := range strings.FieldsSeq(pod.Annotations[ArtifactsAnnotation]) {
		artifact := events.Artifact{Path: path.Clean(word)}
		if container, rest, named := strings.Cut(word, ":"); named && !strings.HasPrefix(word, "/") {
			artifact = events.Artifact{Container: container, Path: path.Clean(rest)}
		} else if len(pod.Spec.Containers) > 0 {
			artifact.Container = pod.Spec.Containers[0].Name
		}
		artifacts = append(artifacts, artifact)
	}
	return artifacts
}

// IsPattern reports whether an artifact's path is a glob, which may match nothing.
func IsPattern(name string) bool { return strings.ContainsAny(name, `*?[{\`) }
