package podspec_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

func podOf(t *testing.T, spec string) *corev1.Pod {
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestRequest(t *testing.T) {
	c := func(cpu int) string { return fmt.Sprintf("{resources: {requests: {cpu: %d}}}", cpu) }
	sidecar := "{restartPolicy: Always, resources: {requests: {cpu: 1}}}"
	for spec, want := range map[string]int64{
		"containers: [{}]":                         0,
		"containers: [" + c(2) + ", " + c(3) + "]": 5,
		"{initContainers: [" + c(4) + ", " + c(3) + "], containers: [" + c(2) + "]}":    4,
		"{initContainers: [" + sidecar + ", " + c(4) + "], containers: [" + c(2) + "]}": 5,
		"{initContainers: [" + c(4) + ", " + sidecar + "], containers: [" + c(2) + "]}": 4,
		"{initContainers: [" + c(2) + ", " + sidecar + "], containers: [" + c(2) + "]}": 3,
	} {
		if got := podspec.Request(podOf(t, spec), corev1.ResourceCPU); got.Value() != want {
			t.Errorf("%s: got %s, want %d", spec, &got, want)
		}
	}
}

func TestQOS(t *testing.T) {
	const full = "{resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 1000m, memory: 1Gi}}}"
	for spec, want := range map[string]corev1.PodQOSClass{
		"containers: [{}]": corev1.PodQOSBestEffort,
		"containers: [{resources: {requests: {cpu: 0}}}]":                   corev1.PodQOSBestEffort,
		"containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 1}}}]": corev1.PodQOSBurstable,
		"containers: [" + full + "]":                                        corev1.PodQOSGuaranteed,
		"{initContainers: [{}], containers: [" + full + "]}":                corev1.PodQOSBurstable,
	} {
		if got := podspec.QOS(podOf(t, spec)); got != want {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}

func TestReferences(t *testing.T) {
	got := podspec.References(podOf(t, `
imagePullSecrets: [{name: pull}]
initContainers: [{envFrom: [{secretRef: {name: from}}, {configMapRef: {name: from}}]}]
containers: [{env: [{value: x}, {valueFrom: {secretKeyRef: {name: from}}}, {valueFrom: {configMapKeyRef: {name: key}}}]}]
volumes:
- secret: {secretName: volume}
- configMap: {name: volume}
- projected: {sources: [{secret: {name: projected}}, {configMap: {name: projected}}, {downwardAPI: {}}]}
`))
	const want = "[configmap/from configmap/key configmap/projected configmap/volume secret/from secret/projected secret/pull secret/volume]"
	if fmt.Sprint(got) != want {
		t.Errorf("got %v", got)
	}
}
