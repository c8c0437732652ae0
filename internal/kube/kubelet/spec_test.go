package kubelet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/workload"
)

func podWith(t *testing.T, spec string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(`{metadata: {name: web, namespace: ns, annotations: {b: "x\"\ny", a: ""}}, spec: {`+spec+"}}"),
		pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestResolvers(t *testing.T) {
	machine := ParseResolver("# note\nnameserver 10.0.0.1\r\nsearch old\nsearch a.test. .\noptions ndots:2 edns0\noptions ndots:3")
	cluster := workload.DNS{Servers: []string{"10.9.9.9"}, Domain: "c"}
	const inherited, clustered = "{[10.0.0.1] [a.test] [ndots:3 edns0]}", "{[10.9.9.9] [ns.svc.c svc.c c a.test] [ndots:5]}"
	show := func(r Resolver) string { return fmt.Sprintf("{%v %v %v}", r.Servers, r.Searches, r.Options) }
	for spec, want := range map[string]string{
		"dnsPolicy: ClusterFirst":                               clustered,
		"dnsPolicy: ClusterFirst, hostNetwork: true":            inherited,
		"dnsPolicy: ClusterFirstWithHostNet, hostNetwork: true": clustered,
		"dnsPolicy: Default":                                    inherited,
		"dnsPolicy: None, dnsConfig: {nameservers: ['::1']}":    "{[::1] [] []}",
		`dnsPolicy: Default, dnsConfig: {nameservers: [10.0.0.1, 10.0.0.2, 10.0.0.3, 10.0.0.4], searches: [b, a.test],
			options: [{name: ndots, value: "1"}, {name: rotate}]}`: "{[10.0.0.1 10.0.0.2 10.0.0.3] [a.test b] [ndots:1 edns0 rotate]}",
	} {
		if got := show(machine.For(podWith(t, spec), cluster)); got != want {
			t.Errorf("%s gives %s, want %s", spec, got, want)
		}
	}
	if got := show(machine.For(podWith(t, "dnsPolicy: ClusterFirst"), workload.DNS{Domain: "c"})); got != inherited {
		t.Errorf("without a cluster DNS: %s", got)
	}
}

func TestAFullNameMustFitTheKernel(t *testing.T) {
	if name, err := Hostname(podWith(t, "setHostnameAsFQDN: true, subdomain: "+strings.Repeat("s", 60)), "c"); err == nil {
		t.Errorf("got %s", name)
	}
}

func TestRunAsNonRoot(t *testing.T) {
	for _, c := range []struct{ pod, container, image, want string }{
		{"runAsNonRoot: true", "", "", "image will run as root"},
		{"runAsNonRoot: true", "", "0:5", "image will run as root"},
		{"runAsNonRoot: true", "", "app", "non-numeric user (app)"},
		{"runAsNonRoot: true, runAsUser: 5", "runAsUser: 0", "7", "breaks non-root policy"},
		{"runAsNonRoot: true", "", "7:8", "{7:8 "},
		{"runAsNonRoot: true", "runAsUser: 5", "app:8", "{5 "},
		{"runAsNonRoot: true", "runAsNonRoot: false, runAsGroup: 2", "app:8", "{app:2 "},
	} {
		pod := podWith(t, fmt.Sprintf("securityContext: {%s}, containers: [{securityContext: {%s}}]", c.pod, c.container))
		if got := fmt.Sprint(IdentityOf(pod, pod.Spec.Containers[0], c.image)); !strings.Contains(got, c.want) {
			t.Errorf("%v gives %s", c, got)
		}
	}
}

func TestFiles(t *testing.T) {
	const limit = "downwardAPI: {items: [{path: f, resourceFieldRef: {containerName: main, resource: %s}}]}"
	for volume, want := range map[string]string{
		"configMap: {name: c}": `bin:"B":644 text:"T":644`,
		"configMap: {name: c, defaultMode: 0, items: [{key: bin, path: ./a//b}]}":                `a/b:"B":0`,
		"configMap: {name: c, optional: true, items: [{key: x, path: x}, {key: text, path: t}]}": `t:"T":644`,
		"configMap: {name: c, items: [{key: x, path: x}]}":                                       "couldn't find key x in ConfigMap ns/c",

		"configMap: {name: c, items: [{key: text, path: ./..data}]}": `"..data" cannot be the path of a file in a volume`,

		"secret: {secretName: c, optional: true, items: [{key: x, path: x}]}": "",
		"secret: {secretName: c}": `secret "c" not found`,
		"downwardAPI: {items: [{path: f, mode: 8, fieldRef: {fieldPath: metadata.annotations}}]}": `f:"a=\"\"\nb=\"x\\\"\\ny\"":10`,
		fmt.Sprintf(limit, "requests.cpu"):                `f:"1":644`,
		fmt.Sprintf(limit, "requests.memory"):             `f:"0":644`,
		fmt.Sprintf(limit, "limits.cpu, divisor: 1m"):     `f:"4000":644`,
		fmt.Sprintf(limit, "limits.memory, divisor: 1Mi"): `f:"954":644`,
	} {
		f := Facts{
			Pod: podWith(t, "containers: [{name: main, resources: {requests: {cpu: 1m}}}], volumes: [{"+volume+"}]"), Capacity: amounts("4", "1G"),
			Values: map[events.Key]workload.Values{
				events.ConfigMapKey("ns", "c"): {Found: true, Data: map[string][]byte{"text": []byte("T")},
					BinaryData: map[string][]byte{"bin": []byte("B")}},
			},
		}
		files, err := f.Files(Projection(f.Pod.Spec.Volumes[0]))
		var got []string
		for _, name := range slices.Sorted(maps.Keys(files)) {
			got = append(got, fmt.Sprintf("%s:%q:%o", name, files[name].Data, files[name].Mode))
		}
		if err != nil {
			got = append(got, err.Error())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gives %s, want %s", volume, got, want)
		}
	}
}
