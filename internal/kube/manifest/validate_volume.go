package manifest

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

func (v *validator) volume(path *field.Path, volume corev1.Volume, seen sets.Set[string]) {
	v.name(path.Child("name"), volume.Name, seen)
	v.add(exactlyOne(path, "volume type", volume.VolumeSource)...)
	switch {
	case volume.EmptyDir != nil && volume.EmptyDir.SizeLimit != nil:
		v.amount(path.Child("emptyDir", "sizeLimit"), *volume.EmptyDir.SizeLimit)
	case volume.HostPath != nil:
		v.hostPath(path.Child("hostPath"), volume.HostPath)
	case volume.Secret != nil:
		v.reference(path.Child("secret", "secretName"), volume.Secret.SecretName)
		v.mode(path.Child("secret", "defaultMode"), volume.Secret.DefaultMode)
		v.items(path.Child("secret"), volume.Secret.Items, nil)
	case volume.ConfigMap != nil:
		v.reference(path.Child("configMap", "name"), volume.ConfigMap.Name)
		v.mode(path.Child("configMap", "defaultMode"), volume.ConfigMap.DefaultMode)
		v.items(path.Child("configMap"), volume.ConfigMap.Items, nil)
	case volume.DownwardAPI != nil:
		v.mode(path.Child("downwardAPI", "defaultMode"), volume.DownwardAPI.DefaultMode)
		v.downwardFiles(path.Child("downwardAPI"), volume.DownwardAPI.Items, nil)
	case volume.Projected != nil:
		v.projected(path.Child("projected"), volume.Projected)
	}
}

func (v *validator) hostPath(path *field.Path, source *corev1.HostPathVolumeSource) {
	v.requiredFormat(path.Child("path"), source.Path, neverClimbs)
	if source.Path != "" && !strings.HasPrefix(source.Path, "/") {
		v.add(field.Invalid(path.Child("path"), source.Path, "must be an absolute path"))
	}
	v.add(optionalOneOf(path.Child("type"), source.Type, corev1.HostPathUnset, corev1.HostPathDirectoryOrCreate, corev1.HostPathDirectory,
		corev1.HostPathFileOrCreate, corev1.HostPathFile, corev1.HostPathSocket, corev1.HostPathCharDev, corev1.HostPathBlockDev)...)
}

func (v *validator) projected(volume *field.Path, projected *corev1.ProjectedVolumeSource) {
	v.mode(volume.Child("defaultMode"), projected.DefaultMode)
	taken := sets.New[string]()
	for i, source := range projected.Sources {
		path := volume.Child("sources").Index(i)
		if source != (corev1.VolumeProjection{}) {
			v.add(exactlyOne(path, "volume type", source)...)
		}
		switch {
		case source.Secret != nil:
			v.reference(path.Child("secret", "name"), source.Secret.Name)
			v.items(path.Child("secret"), source.Secret.Items, taken)
		case source.ConfigMap != nil:
			v.reference(path.Child("configMap", "name"), source.ConfigMap.Name)
			v.items(path.Child("configMap"), source.ConfigMap.Items, taken)
		case source.DownwardAPI != nil:
			v.downwardFiles(path.Child("downwardAPI"), source.DownwardAPI.Items, taken)
		}
	}
}

func (v *validator) items(source *field.Path, items []corev1.KeyToPath, taken sets.Set[string]) {
	for i, item := range items {
		path := source.Child("items").Index(i)
		v.required(path.Child("key"), item.Key)
		v.file(path, item.Path, item.Mode, taken)
	}
}

func (v *validator) downwardFiles(source *field.Path, files []corev1.DownwardAPIVolumeFile, taken sets.Set[string]) {
	for i, file := range files {
		path := source.Child("items").Index(i)
		v.file(path, file.Path, file.Mode, taken)
		switch {
		case (file.FieldRef == nil) == (file.ResourceFieldRef == nil):
			v.add(field.Required(path, "exactly one of fieldRef and resourceFieldRef"))
		case file.FieldRef != nil:
			v.fieldRef(path.Child("fieldRef"), file.FieldRef, fileFields)
		default:
			v.required(path.Child("resourceFieldRef", "containerName"), file.ResourceFieldRef.ContainerName)
			v.resourceFieldRef(path.Child("resourceFieldRef"), file.ResourceFieldRef)
		}
	}
}

// file checks one file of a volume. Only in a projected volume, which passes
// the names that are taken, is it a fault to use a name twice.
func (v *validator) file(path *field.Path, name string, mode *int32, taken sets.Set[string]) {
	v.requiredFormat(path.Child("path"), name, staysInside)
	if strings.HasPrefix(name, "..") && staysInside(name) == nil {
		v.add(field.Invalid(path.Child("path"), name, "must not start with '..'"))
	}
	if taken != nil {
		v.unique(path.Child("path"), name, taken)
	}
	v.mode(path.Child("mode"), mode)
}

func (v *validator) mode(path *field.Path, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		v.add(field.Invalid(path, *mode, "must be a number between 0 and 0777 (octal), both inclusive"))
	}
}

func (v *validator) mounts(list *field.Path, c *corev1.Container, volumes sets.Set[string]) {
	targets := sets.New[string]()
	for i, mount := range c.VolumeMounts {
		path := list.Index(i)
		v.required(path.Child("name"), mount.Name)
		if mount.Name != "" && !volumes.Has(mount.Name) {
			v.add(field.Invalid(path.Child("name"), mount.Name, "spec.volumes has no volume of this name"))
		}
		v.required(path.Child("mountPath"), mount.MountPath)
		v.unique(path.Child("mountPath"), mount.MountPath, targets)
		v.format(path.Child("subPath"), mount.SubPath, staysInside)
		v.format(path.Child("subPathExpr"), mount.SubPathExpr, staysInside)
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			v.add(field.Forbidden(path.Child("subPathExpr"), "a mount has a subPath or a subPathExpr, not both"))
		}
		v.propagation(path, mount, podspec.IsPrivileged(*c))
	}
}

func (v *validator) propagation(path *field.Path, mount corev1.VolumeMount, privileged bool) {
	propagation := ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone)
	v.add(oneOf(path.Child("mountPropagation"), propagation,
		corev1.MountPropagationNone, corev1.MountPropagationHostToContainer, corev1.MountPropagationBidirectional)...)
	if propagation == corev1.MountPropagationBidirectional && !privileged {
		v.add(field.Forbidden(path.Child("mountPropagation"), "Bidirectional mount propagation is available only to privileged containers"))
	}
	path = path.Child("recursiveReadOnly")
	v.add(optionalOneOf(path, mount.RecursiveReadOnly,
		corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyIfPossible, corev1.RecursiveReadOnlyEnabled)...)
	recursive := mount.RecursiveReadOnly != nil && *mount.RecursiveReadOnly != corev1.RecursiveReadOnlyDisabled
	if recursive && (!mount.ReadOnly || propagation != corev1.MountPropagationNone) {
		v.add(field.Forbidden(path, "may only be specified when readOnly is true and mountPropagation is None"))
	}
}

func staysInside(path string) []string {
	if strings.HasPrefix(path, "/") {
		return []string{"must be a relative path"}
	}
	return neverClimbs(path)
}

func neverClimbs(path string) []string {
	if slices.Contains(strings.Split(path, "/"), "..") {
		return []string{"must not contain '..'"}
	}
	return nil
}
