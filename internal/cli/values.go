package cli

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

var secretKind = kind[*corev1.Secret]{
	name:    events.KindSecret,
	example: &corev1.Secret{},
	get:     (*client.Client).Secret,
	list:    (*client.Client).Secrets,
	remove:  (*client.Client).DeleteSecret,
	columns: []string{"NAME", "TYPE", "DATA", "AGE"},
	row: func(secret *corev1.Secret, now time.Time) []string {
		return []string{secret.Name, string(secret.Type), strconv.Itoa(len(keysOf(secret))), age(secret.CreationTimestamp.Time, now)}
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
	example: &corev1.ConfigMap{},
	get:     (*client.Client).ConfigMap,
	list:    (*client.Client).ConfigMaps,
	remove:  (*client.Client).DeleteConfigMap,
	columns: []string{"NAME", "DATA", "AGE"},
	row: func(m *corev1.ConfigMap, now time.Time) []string {
		return []string{m.Name, strconv.Itoa(cmp.Or(len(m.Data)+len(m.BinaryData), len(keysOf(m)))), age(m.CreationTimestamp.Time, now)}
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

// keysOf is for an object that comes without its values.
func keysOf(object metav1.Object) []string {
	return strings.FieldsFunc(object.GetAnnotations()[commands.KeysAnnotation], func(r rune) bool { return r == ',' })
}
