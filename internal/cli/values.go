package cli

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

var secretKind = kind[*corev1.Secret]{
	name:    events.KindSecret,
	get:     (*client.Client).Secret,
	list:    (*client.Client).Secrets,
	remove:  (*client.Client).DeleteSecret,
	columns: []string{"NAME", "TYPE", "DATA", "AGE"},
	row: func(secret *corev1.Secret) []string {
		return []string{secret.Name, string(secret.Type), strconv.Itoa(len(keysOf(secret))), age(secret.CreationTimestamp.Time)}
	},
	describe: func(d *description, secret *corev1.Secret) {
		meta := secret.ObjectMeta
		meta.Annotations = nil
		d.metadata(meta)
		d.field("Type", string(secret.Type))
		d.field("Keys", keysOf(secret)...)
	},
}

var configMapKind = kind[*corev1.ConfigMap]{
	name:    events.KindConfigMap,
	get:     (*client.Client).ConfigMap,
	list:    (*client.Client).ConfigMaps,
	remove:  (*client.Client).DeleteConfigMap,
	columns: []string{"NAME", "DATA", "AGE"},
	row: func(m *corev1.ConfigMap) []string {
		return []string{m.Name, strconv.Itoa(len(m.Data) + len(m.BinaryData)), age(m.CreationTimestamp.Time)}
	},
	describe: func(d *description, m *corev1.ConfigMap) {
		d.metadata(m.ObjectMeta)
		d.section("Data", func() {
			for _, key := range slices.Sorted(maps.Keys(m.Data)) {
				d.field(key, strings.Split(strings.TrimSuffix(orNone(m.Data[key]), "\n"), "\n")...)
			}
			for _, key := range slices.Sorted(maps.Keys(m.BinaryData)) {
				d.field(key, strconv.Itoa(len(m.BinaryData[key]))+" bytes")
			}
		})
	},
}

func keysOf(secret *corev1.Secret) []string {
	return strings.FieldsFunc(secret.Annotations[commands.KeysAnnotation], func(r rune) bool { return r == ',' })
}
