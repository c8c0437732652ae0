package placement_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/manifest"
	"github.com/cellactor/cellactor/internal/kube/placement"
)

func podOf(t *testing.T, spec string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	if err := manifest.Document([]byte("spec: {"+spec+"}"), &pod); err != nil {
		t.Fatal(err)
	}
	return &pod
}

func required(terms string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
}

func TestWhichNodesAPodMayBeOn(t *testing.T) {
	const mismatch = "does not match the pod's node selector or affinity"
	node := placement.Node{Name: "box", Labels: map[string]string{"rack": "a", "cores": "8"}}
	for spec, want := range map[string]string{
		"":                                       "",
		"nodeName: box":                          "",
		"nodeName: other":                        "is not the pod's nodeName",
		"nodeSelector: {rack: a}":                "",
		"nodeSelector: {rack: a, gpu: any}":      mismatch,
		"nodeSelector: {gpu: ''}":                mismatch,
		"nodeName: box, nodeSelector: {rack: b}": mismatch,

		required("{matchExpressions: [{key: rack, operator: In, values: [a, b]}]}"):                                         "",
		required("{matchExpressions: [{key: rack, operator: NotIn, values: [a]}]}"):                                         mismatch,
		required("{matchExpressions: [{key: gpu, operator: NotIn, values: [a]}]}"):                                          "",
		required("{matchExpressions: [{key: cores, operator: Gt, values: ['7']}]}"):                                         "",
		required("{matchExpressions: [{key: cores, operator: Lt, values: ['8']}]}"):                                         mismatch,
		required("{matchExpressions: [{key: rack, operator: Exists}, {key: gpu, operator: Exists}]}"):                       mismatch,
		required("{matchExpressions: [{key: gpu, operator: Exists}]}, {matchExpressions: [{key: rack, operator: Exists}]}"): "",
		required("{matchFields: [{key: metadata.name, operator: In, values: [box]}]}"):                                      "",
		required("{matchFields: [{key: metadata.name, operator: In, values: [other]}]}"):                                    mismatch,
		required("{}"): mismatch,
	} {
		if got := placement.Of(&podOf(t, spec).Spec).Rejects(node); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

// A cell that could be launched has no name yet, and will not get the one that a pod asks for.
func TestNoCellIsBoughtForAPodThatNamesItsNode(t *testing.T) {
	const byName = "{matchFields: [{key: metadata.name, operator: In, values: [box]}]}"
	for spec, wantRejected := range map[string]bool{
		"nodeName: box":  true,
		required(byName): true,
		required("{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [box]}]}"): true,
		required("{matchFields: [{key: metadata.name, operator: NotIn, values: [box]}]}"):            false,
	} {
		cell := placement.Node{Labels: placement.Labels(events.Machine{Provider: "ec2"}, "amd64")}
		if why := placement.Of(&podOf(t, spec).Spec).Rejects(cell); (why != "") != wantRejected {
			t.Errorf("%s: got %q", spec, why)
		}
	}
}

func TestWhatATaintDoes(t *testing.T) {
	type verdict struct{ rejects, expels, shuns bool }
	for _, c := range []struct {
		effect corev1.TaintEffect
		spec   string
		want   verdict
	}{
		{"NoSchedule", "", verdict{rejects: true}},
		{"NoExecute", "", verdict{rejects: true, expels: true}},
		{"PreferNoSchedule", "", verdict{shuns: true}},
		{"NoSchedule", "nodeName: box", verdict{}},
		{"NoExecute", "nodeName: box", verdict{rejects: true, expels: true}},
		{"NoExecute", "tolerations: [{operator: Exists}]", verdict{}},
		{"NoExecute", "tolerations: [{operator: Exists, tolerationSeconds: 60}]", verdict{rejects: true}},
		{"NoExecute", "nodeName: box, tolerations: [{operator: Exists, tolerationSeconds: 0}]", verdict{rejects: true}},
		{"NoExecute", "tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}, {key: team, value: ml}]",
			verdict{}},
		{"NoSchedule", "tolerations: [{key: team, value: ml}]", verdict{}},
		{"NoSchedule", "tolerations: [{key: team, value: web}]", verdict{rejects: true}},
		{"NoSchedule", "tolerations: [{key: team, operator: Exists, effect: NoExecute}]", verdict{rejects: true}},
		{"PreferNoSchedule", "tolerations: [{key: team, operator: Exists}]", verdict{}},
	} {
		pod := placement.Of(&podOf(t, c.spec).Spec)
		node := placement.Node{Name: "box", Taints: []corev1.Taint{{Key: "team", Value: "ml", Effect: c.effect}}}
		if got := (verdict{pod.Rejects(node) != "", pod.Expels(node) != "", pod.Shuns(node)}); got != c.want {
			t.Errorf("%s and %q: got %+v, want %+v", c.effect, c.spec, got, c.want)
		}
	}
}

func TestADaemonsTolerationHoldsForEver(t *testing.T) {
	template := podOf(t, "tolerations: [{operator: Exists, tolerationSeconds: 5}]")
	node := placement.Node{Taints: []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoExecute}}}
	if why := placement.DaemonOf(template, placement.Anywhere).Rejects(node); why != "" ||
		template.Spec.Tolerations[0].TolerationSeconds == nil {
		t.Errorf("got %q, and the template has %v", why, template.Spec.Tolerations)
	}
}

func TestOnlyAPodThatAsksForMoreThanAPlatformIsPicky(t *testing.T) {
	for spec, want := range map[string]bool{
		"": false,
		"nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: arm64}": false,
		"tolerations: [{operator: Exists}]":                                  false,
		"nodeSelector: {rack: a}":                                            true,
		"nodeName: box":                                                      true,
		required("{matchExpressions: [{key: rack, operator: Exists}]}"):      true,
	} {
		if got := placement.Of(&podOf(t, spec).Spec).Picky(); got != want {
			t.Errorf("%s: got %t", spec, got)
		}
	}
}

func TestWellKnownLabelsWinOverOthers(t *testing.T) {
	machine := events.Machine{ID: "i-1", Provider: "ec2", Account: "1/us-east-1",
		Shape: events.Shape{InstanceType: "t3.small", Zone: "us-east-1a", Market: events.Spot}}
	got := placement.Labels(machine, "arm64", map[string]string{"rack": "a", corev1.LabelTopologyZone: "mine"}, map[string]string{"rack": "b"})
	want := map[string]string{
		"rack": "b", "kubernetes.io/hostname": "i-1", "kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64",
		"node.kubernetes.io/instance-type": "t3.small",
		"topology.kubernetes.io/region":    "us-east-1", "topology.kubernetes.io/zone": "us-east-1a", "cellactor/provider": "ec2",
		"cellactor/launch-type": "spot",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestWhatFitsBesideWhatIsUsed(t *testing.T) {
	capacity := placement.Footprint{MilliCPU: 2000, MemoryBytes: 1 << 30}
	used := placement.Footprint{MilliCPU: 1000, MemoryBytes: 2 << 30, Ports: []string{"80/TCP"}}
	for spec, want := range map[string]string{
		"containers: [{}]": "",
		"containers: [{resources: {requests: {cpu: 1}}}]":            "",
		"containers: [{resources: {requests: {cpu: 1001m}}}]":        "has too little cpu free",
		"containers: [{resources: {requests: {cpu: 1e30}}}]":         "has too little cpu free",
		"containers: [{resources: {requests: {memory: 1}}}]":         "has too little memory free",
		"containers: [{resources: {requests: {nvidia.com/gpu: 1}}}]": "has too little nvidia.com/gpu free",
		"containers: [{ports: [{hostPort: 80, protocol: TCP}]}]":     "has the port 80/TCP in use",

		"containers: [{ports: [{hostPort: 80, protocol: UDP}, {containerPort: 80, protocol: TCP}]}]": "",

		"initContainers: [{resources: {requests: {cpu: 1}}}], containers: [{resources: {requests: {cpu: 1}}}]": "",

		"initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 1}}}], " +
			"containers: [{resources: {requests: {cpu: 1}}}]": "has too little cpu free",
	} {
		if got := placement.FootprintOf(podOf(t, spec)).Lacks(capacity, used); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestOverheadCountsTheSetsThatWillBeOnANode(t *testing.T) {
	taking := func(cpu, rest string) *corev1.Pod {
		return podOf(t, "containers: [{resources: {requests: {cpu: "+cpu+"}}}], "+rest)
	}
	cellsOnly := func(*corev1.Pod) (onCells, onHosts error) { return nil, errors.New("privileged") }
	daemons := []placement.Daemon{
		placement.DaemonOf(taking("1m", "tolerations: [{operator: Exists}]"), placement.Anywhere),
		placement.DaemonOf(taking("10m", "nodeSelector: {rack: a}"), placement.Anywhere),
		placement.DaemonOf(taking("100m", ""), cellsOnly),
	}
	for want, node := range map[int64]placement.Node{
		1:   {Taints: []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}}},
		11:  {Labels: map[string]string{"rack": "a", placement.LabelProvider: events.HostProvider}},
		101: {},
		111: {Labels: map[string]string{"rack": "a"}},
	} {
		if got := placement.Overhead(daemons, node).MilliCPU; got != want {
			t.Errorf("%+v: got %dm, want %dm", node, got, want)
		}
	}
}
