package kubelet

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A File is one file of a projection.
type File struct {
	Data []byte
	Mode fs.FileMode
}

// Files are a projection's, by their clean paths.
type Files map[string]File

// Projection gives a configMap, secret or downwardAPI volume as the projected
// volume that it amounts to, and nil for any other kind.
func Projection(volume corev1.Volume) *corev1.ProjectedVolumeSource {
	one := func(mode *int32, source corev1.VolumeProjection) *corev1.ProjectedVolumeSource {
		return &corev1.ProjectedVolumeSource{DefaultMode: mode, Sources: []corev1.VolumeProjection{source}}
	}
	switch secret, configMap, downward := volume.Secret, volume.ConfigMap, volume.DownwardAPI; {
	case secret != nil:
		return one(secret.DefaultMode, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: secret.SecretName}, Items: secret.Items, Optional: secret.Optional,
		}})
	case configMap != nil:
		return one(configMap.DefaultMode, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: configMap.LocalObjectReference, Items: configMap.Items, Optional: configMap.Optional,
		}})
	case downward != nil:
		return one(downward.DefaultMode, corev1.VolumeProjection{DownwardAPI: &corev1.DownwardAPIProjection{Items: downward.Items}})
	}
	return volume.Projected
}

// Files gives what a projection holds now. Of two files with one path, the later stays.
func (f Facts) Files(projection *corev1.ProjectedVolumeSource) (Files, error) {
	p := projector{files: Files{}, mode: projection.DefaultMode}
	for _, source := range projection.Sources {
		var err error
		switch secret, configMap := source.Secret, source.ConfigMap; {
		case secret != nil:
			err = p.addKeys(f.secret(secret.Name, secret.Optional), secret.Items)
		case configMap != nil:
			err = p.addKeys(f.configMap(configMap.Name, configMap.Optional), configMap.Items)
		case source.DownwardAPI != nil:
			err = p.addDownward(f, source.DownwardAPI.Items)
		}
		if err != nil {
			return nil, err
		}
	}
	for name := range p.files {
		if !filepath.IsLocal(name) || name == "." || strings.HasPrefix(name, "..") {
			return nil, fmt.Errorf("%q cannot be the path of a file in a volume", name)
		}
	}
	return p.files, nil
}

type projector struct {
	files Files
	mode  *int32
}

func (p projector) add(name string, data []byte, mode *int32) {
	p.files[path.Clean(name)] = File{data, fs.FileMode(*cmp.Or(mode, p.mode, new(corev1.ProjectedVolumeSourceDefaultMode)))}
}

func (p projector) addKeys(from object, items []corev1.KeyToPath) error {
	all := map[string][]byte{}
	maps.Copy(all, from.BinaryData)
	maps.Copy(all, from.Data)
	if len(items) == 0 {
		for key, data := range all {
			p.add(key, data, nil)
		}
	}
	for _, item := range items {
		if data, found := all[item.Key]; found {
			p.add(item.Path, data, item.Mode)
		} else if err := from.lacks(item.Key); err != nil {
			return err
		}
	}
	return from.check()
}

func (p projector) addDownward(f Facts, items []corev1.DownwardAPIVolumeFile) error {
	for _, item := range items {
		value, err := f.downward(item.FieldRef, item.ResourceFieldRef, "")
		if err != nil {
			return err
		}
		p.add(item.Path, []byte(value), item.Mode)
	}
	return nil
}
