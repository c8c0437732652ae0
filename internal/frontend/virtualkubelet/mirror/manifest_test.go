package mirror

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/kube/manifest"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

var owner = Owner{Cluster: "cluster", Node: "virtual"}

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s differs (-want +got):\n%s", what, diff)
	}
}

const scheduled = `
metadata:
  {namespace: ci, name: web, uid: 5f0c7c1e-1111-4222-8333-444455556666, resourceVersion: "7", ` +
	`finalizers: [batch.kubernetes.io/job-tracking],
   annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}}
spec:
  nodeName: virtual
  serviceAccountName: builder
  priorityClassName: high
  priority: 10
  schedulerName: other
  dnsPolicy: ClusterFirst
  dnsConfig: {options: [{name: ndots, value: "2"}, {name: edns0}]}
  readinessGates: [{conditionType: example.com/listed}]
  nodeSelector: {type: virtual-kubelet, kubernetes.io/arch: arm64}
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}]
  affinity:
    podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]}
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: type, operator: Exists}, {key: kubernetes.io/os, operator: In, values: [linux]}]
  imagePullSecrets: [{name: db}, {name: Not_A_Name}]
  initContainers: [{name: init, image: app, envFrom: [{configMapRef: {name: db}}]}]
  containers:
  - {name: main, image: app, env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}]}
  volumes:
  - {name: access, projected: {sources: [{serviceAccountToken: {path: token, audience: vault}}, {configMap: {name: kube-root-ca.crt}}]}}
`

func TestAScheduledPodBecomesOneThatTheControllerTakes(t *testing.T) {
	pod := parse[corev1.Pod](t, scheduled)
	mirrorPod := owner.Manifest(pod, workload.DNS{Servers: []string{"10.96.0.10"}, Domain: "cluster.local"})
	same(t, "the cluster's pod", pod, parse[corev1.Pod](t, scheduled))
	warnings, err := manifest.Check(mirrorPod)
	if err != nil || len(warnings) != 1 || !strings.HasPrefix(warnings[0], "metadata.ownerReferences") {
		t.Errorf("got %q, %v", warnings, err)
	}
	same(t, "the selector", mirrorPod.Spec.NodeSelector, map[string]string{corev1.LabelArchStable: "arm64"})
	same(t, "the affinity", mirrorPod.Spec.Affinity, parse[corev1.Affinity](t,
		`nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: `+
			`{nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]}]}}`))
	same(t, "the resolver", mirrorPod.Spec.DNSConfig, parse[corev1.PodDNSConfig](t,
		`{nameservers: [10.96.0.10], searches: [ci.svc.cluster.local, svc.cluster.local, cluster.local], `+
			`options: [{name: ndots, value: "2"}, {name: edns0}]}`))

	var supplied []events.Key
	for _, dependency := range owner.Dependencies(pod) {
		supplied = append(supplied, dependency.Key)
	}
	same(t, "what is supplied", slices.SortedFunc(slices.Values(supplied), events.Key.Compare), podspec.References(mirrorPod))
	same(t, "the number of supplies", len(supplied), 5)
	other := Owner{Cluster: "other", Node: owner.Node}
	if other.Owns(mirrorPod) || !owner.Owns(mirrorPod) || other.Dependencies(pod)[0].Key == supplied[0] {
		t.Error("two clusters are not kept apart")
	}
}

func TestLongNamesGetCopiesOfTheirOwn(t *testing.T) {
	stem := strings.Repeat("a.", 126)
	first, second := owner.copyName(stem+"a"), owner.copyName(stem+"b")
	if problems := validation.IsDNS1123Subdomain(first); first == second || len(problems) > 0 {
		t.Errorf("got %s and %s: %v", first, second, problems)
	}
}

func TestServiceVariables(t *testing.T) {
	services := *parse[[]*corev1.Service](t, `
- {metadata: {name: my-db}, spec: {clusterIP: "fd00::1", ports: [{name: sql-main, port: 5432}, {port: 53, protocol: UDP}]}}
- {metadata: {name: headless}, spec: {clusterIP: None, ports: [{port: 80}]}}
- {metadata: {name: external}, spec: {type: ExternalName}}`)
	same(t, "the variables", ServiceVariables(services), map[string]string{
		"MY_DB_SERVICE_HOST": "fd00::1", "MY_DB_SERVICE_PORT": "5432",
		"MY_DB_SERVICE_PORT_SQL_MAIN": "5432", "MY_DB_PORT": "tcp://[fd00::1]:5432",
		"MY_DB_PORT_5432_TCP": "tcp://[fd00::1]:5432", "MY_DB_PORT_5432_TCP_PROTO": "tcp",
		"MY_DB_PORT_5432_TCP_PORT": "5432", "MY_DB_PORT_5432_TCP_ADDR": "fd00::1",
		"MY_DB_PORT_53_UDP": "udp://[fd00::1]:53", "MY_DB_PORT_53_UDP_PROTO": "udp",
		"MY_DB_PORT_53_UDP_PORT": "53", "MY_DB_PORT_53_UDP_ADDR": "fd00::1",
	})
}
