package controller_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestAListSurvivesConfigMapsThatChangeMeanwhile(t *testing.T) {
	r := start(t)
	const count = 40
	configMap := func(n int, value string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {k: %s}}", n, value)
	}
	for n := range count {
		r.accept(commands.ApplyConfigMap, configMap(n, "old"))
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for n := count - 1; n > 0; n-- {
			r.request(commands.ApplyConfigMap, configMap(n, "new"))
			r.request(commands.DeleteConfigMap, fmt.Sprintf("{name: c%d}", n))
		}
	}()
	defer func() { <-done }()
	testbed.Eventually(t, "one ConfigMap is left", func() bool {
		reply := r.request(commands.ListConfigMaps, "")
		items := decode[corev1.ConfigMapList](r, reply).Items
		if len(items) == 0 || slices.ContainsFunc(items, func(c corev1.ConfigMap) bool { return c.Data["k"] == "" }) {
			t.Fatalf("the list is %s", reply.Data)
		}
		return len(items) == 1
	})
}
