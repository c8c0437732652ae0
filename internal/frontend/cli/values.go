package cli

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/values"
)

func describeSecret(d *description, secret *corev1.Secret) {
	meta := secret.ObjectMeta
	meta.Annotations = nil
	d.metadata(meta)
	d.field("Type", string(secret.Type))
	d.field("Keys", values.Keys(secret)...)
}

func describeConfigMap(d *description, m *corev1.ConfigMap) {
	d.metadata(m.ObjectMeta)
	d.section("Data", func() {
		for _, key := range slices.Sorted(maps.Keys(m.Data)) {
			d.field(key, strings.Split(strings.TrimSuffix(orNone(m.Data[key]), "\n"), "\n")...)
		}
		for _, key := range slices.Sorted(maps.Keys(m.BinaryData)) {
			d.field(key, strconv.Itoa(len(m.BinaryData[key]))+" bytes")
		}
	})
}
