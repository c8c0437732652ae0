package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/provider"
)

// A sketch holds the YAML entries that a test adds to a minimal pod.
type sketch struct{ metadata, spec, container string }

func (s sketch) pod(t *testing.T) *corev1.Pod {
	t.Helper()
	return decodeOne(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {<<: {name: web}, %s},
		spec: {<<: {containers: [{<<: {name: main, image: "app:1"}, %s}]}, %s}}`, s.metadata, s.container, s.spec))
}

func (s sketch) admitted(t *testing.T) *corev1.Pod {
	t.Helper()
	pod := s.pod(t)
	if _, err := Admit(pod, provider.Traits{}); err != nil {
		t.Fatal(err)
	}
	return pod
}

const terms = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"

func required(term string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + term + "]}}}"
}

func TestDefaults(t *testing.T) {
	got := sketch{
		spec:      "volumes: [{name: work}]",
		container: "ports: [{containerPort: 80}], resources: {limits: {cpu: 0.0001, memory: 1Gi}, requests: {memory: 1Mi}}",
	}.admitted(t)
	want := sketch{
		metadata: "namespace: default",
		spec: `restartPolicy: Always, terminationGracePeriodSeconds: 30, dnsPolicy: ClusterFirst, schedulerName: default-scheduler,
			securityContext: {}, enableServiceLinks: true, volumes: [{name: work, emptyDir: {}}]`,
		container: `imagePullPolicy: IfNotPresent, terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File,
			ports: [{containerPort: 80, protocol: TCP}], resources: {limits: {cpu: 1m, memory: 1Gi}, requests: {cpu: 1m, memory: 1Mi}}`,
	}.pod(t)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for image, want := range map[string]corev1.PullPolicy{
		"app": corev1.PullAlways, "app:latest": corev1.PullAlways, "host:5000/app": corev1.PullAlways, "app:latest@sha256:0": corev1.PullAlways,
		"host:5000/app:1": corev1.PullIfNotPresent, "app@sha256:0": corev1.PullIfNotPresent,
	} {
		if got := defaultPullPolicy(image); got != want {
			t.Errorf("%s is pulled %s, want %s", image, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const main, work = "spec.containers[0].", "volumes: [{name: work}]"
	for _, c := range []struct {
		sketch
		field, says string
	}{
		{sketch{metadata: "name: Bad_Name"}, "metadata.name", "RFC 1123"},
		{sketch{metadata: "name: ''"}, "metadata.name", "Required"},
		{sketch{metadata: "name: '', generateName: 'a*'"}, "metadata.generateName", "RFC 1123"},
		{sketch{metadata: "namespace: a.b"}, "metadata.namespace", "dots"},
		{sketch{metadata: "uid: ../x"}, "metadata.uid", "letters"},
		{sketch{metadata: "uid: 'a.>'"}, "metadata.uid", "letters"},
		{sketch{metadata: "labels: {a: 'b c'}"}, "metadata.labels", "b c"},
		{sketch{metadata: "annotations: {cellactor/spot: x}"}, "metadata.annotations[cellactor/spot]", "no such annotation"},
		{sketch{spec: "containers: []"}, "spec.containers", "Required"},
		{sketch{spec: "containers: [" + strings.Repeat("{},", 101) + "]"}, "spec.containers", "at most 100"},
		{sketch{spec: "containers: [{name: a, image: a}, {name: a, image: a}]"}, "spec.containers[1].name", "Duplicate"},
		{sketch{spec: "restartPolicy: never"}, "spec.restartPolicy", `"Never"`},
		{sketch{spec: "hostname: a.b"}, "spec.hostname", "dots"},
		{sketch{spec: "terminationGracePeriodSeconds: 9999999999999"}, "spec.terminationGracePeriodSeconds", "a year"},
		{sketch{spec: "tolerations: [{value: a}]"}, "spec.tolerations[0].operator", "Exists"},
		{sketch{spec: "volumes: [{name: ../a}]"}, "spec.volumes[0].name", "RFC 1123"},
		{sketch{spec: "volumes: [{name: a, emptyDir: {}, secret: {}}]"}, "spec.volumes[0].secret", "more than 1 volume type"},
		{sketch{container: "image: ''"}, main + "image", "Required"},
		{sketch{container: "image: 'a '"}, main + "image", "white space"},
		{sketch{container: "imagePullPolicy: always"}, main + "imagePullPolicy", `"Always"`},
		{sketch{container: "env: [{name: a=b}]"}, main + "env[0].name", "'='"},
		{sketch{container: "ports: [{containerPort: 70000}]"}, main + "ports[0].containerPort", "65535"},
		{sketch{container: "volumeMounts: [{name: work, mountPath: /w}]"}, main + "volumeMounts[0].name", "no volume"},
		{sketch{spec: work, container: "volumeMounts: [{name: work, mountPath: /w}, {name: work, mountPath: /w}]"},
			main + "volumeMounts[1].mountPath", "Duplicate"},
		{sketch{spec: work, container: "volumeMounts: [{name: work, mountPath: /w, subPath: ../x}]"}, main + "volumeMounts[0].subPath", "'..'"},
		{sketch{container: "resources: {requests: {cpu: 2}, limits: {cpu: 1}}"}, main + "resources.requests[cpu]", "limit of 1"},
		{sketch{container: "resources: {requests: {cpu: -1}}"}, main + "resources.requests[cpu]", "from 0"},
		{sketch{container: "resources: {limits: {memory: 1e30}}"}, main + "resources.limits[memory]", "64Ti"},
		{sketch{container: "resources: {limits: {memory: 100m}}"}, main + "resources.limits[memory]", "did you mean 100Mi?"},
		{sketch{container: "resources: {requests: {memory: 64Mi}, limits: {memory: 100m}}"},
			main + "resources.limits[memory]", "did you mean 100Mi?"},
		{sketch{container: "resources: {limits: {memory: 512}}"}, main + "resources.limits[memory]", "at least 1Mi"},

		{sketch{spec: "nodeName: A"}, "spec.nodeName", "RFC 1123"},
		{sketch{spec: "nodeSelector: {a: -b}"}, "spec.nodeSelector", "a valid label"},
		{sketch{spec: "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}}"},
			"spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution", "its own; make it a preference"},
		{sketch{spec: "topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule}]"},
			"spec.topologySpreadConstraints[0].whenUnsatisfiable", "use ScheduleAnyway"},
		{sketch{spec: "securityContext: {appArmorProfile: {type: RuntimeDefault}}"}, "spec.securityContext.appArmorProfile", "Unconfined"},
		{sketch{spec: "securityContext: {seLinuxChangePolicy: Never}"}, "spec.securityContext.seLinuxChangePolicy", "Recursive"},
		{sketch{spec: "volumes: [{name: a, emptyDir: {mode: 448}}]"}, "spec.volumes[0].emptyDir.mode", "chmod"},
		{sketch{spec: "volumes: [{name: a, secret: {secretName: a, defaultUser: 1}}]"}, "spec.volumes[0].secret.defaultUser", "fsGroup"},
		{sketch{spec: "volumes: [{name: a}]", container: "volumeMounts: [{name: a, mountPath: /a, bindMountOptions: [noexec]}]"},
			main + "volumeMounts[0].bindMountOptions", "alpha"},
		{sketch{container: "livenessProbe: {grpc: {port: 1, mode: TLS}}"}, main + "livenessProbe.grpc.mode", "without TLS"},
		{sketch{container: "livenessProbe: {httpGet: {port: 1, protocol: HTTP2}}"}, main + "livenessProbe.httpGet.protocol", "HTTP/1.1"},
		{sketch{container: "securityContext: {procMount: Unmasked}"}, main + "securityContext.procMount", "remove it; a privileged"},
		{sketch{container: "restartPolicy: Never"}, main + "restartPolicy", "remove it, and set spec.restartPolicy"},
		{sketch{spec: "hostUsers: false"}, "spec.hostUsers", "set runAsUser"},
		{sketch{spec: "os: {name: windows}"}, "spec.os", "use a Linux image"},
		{sketch{container: "lifecycle: {postStart: {tcpSocket: {port: 80}}}"}, main + "lifecycle.postStart.tcpSocket", "use exec"},
		{sketch{spec: required("")}, terms, "at least one"},
		{sketch{spec: required("{matchExpressions: [{key: a, operator: Is}]}")}, terms + "[0].matchExpressions[0].operator", `"Is"`},
		{sketch{spec: required("{matchExpressions: [{key: a, operator: In}]}")}, terms + "[0].matchExpressions[0].values", "can't be empty"},
		{sketch{spec: required("{matchFields: [{key: spec.x, operator: In, values: [a]}]}")}, terms + "[0].matchFields[0].key", "metadata.name"},
		{sketch{spec: "serviceAccountName: admin"}, "spec.serviceAccountName", "no service accounts"},
		{sketch{spec: "volumes: [{name: a, persistentVolumeClaim: {claimName: a}}]"}, "spec.volumes[0].persistentVolumeClaim", "storage"},
		{sketch{spec: "volumes: [{name: a, emptyDir: {medium: HugePages}}]"}, "spec.volumes[0].emptyDir.medium", "Memory"},
		{sketch{container: "resources: {limits: {amd.com/gpu: 1}}"}, main + "resources.limits[amd.com/gpu]",
			"ephemeral-storage and nvidia.com/gpu"},
		{sketch{container: "resources: {limits: {nvidia.com/gpu: 500m}}"}, main + "resources.requests[nvidia.com/gpu]", "a whole number"},
		{
			sketch{container: "resources: {requests: {nvidia.com/gpu: 1}}"}, main + "resources.requests[nvidia.com/gpu]", "a limit that is the same",
		},
		{sketch{spec: "nodeSelector: {kubernetes.io/os: windows}"}, "spec.nodeSelector[kubernetes.io/os]", "only linux"},
		{sketch{spec: "nodeSelector: {kubernetes.io/arch: x86_64}"}, "spec.nodeSelector[kubernetes.io/arch]", "only amd64 or arm64"},
		{sketch{container: "resources: {limits: {memory: 1Gi}}"}, main + "resources.limits[memory]", "no memory cgroup"},
	} {
		t.Run(c.field, func(t *testing.T) {
			_, err := Admit(c.pod(t), provider.Traits{NoMemoryLimits: "no memory cgroup"})
			wantRefusal(t, err, commands.Invalid, c.field, c.says)
		})
	}
}

func TestRefusalsStayShort(t *testing.T) {
	_, err := Admit(sketch{
		container: "env: [" + strings.Repeat("{name: "+strings.Repeat("=", 2000)+"},", 100) + "]",
	}.pod(t), provider.Traits{})
	wantRefusal(t, err, commands.Invalid, "spec.containers[0].env[0].name", "and 92 more")
	if size := len(err.Error()); size > 5000 {
		t.Errorf("the refusal has %d bytes", size)
	}
}

func TestWarnings(t *testing.T) {
	pod := sketch{
		metadata: "name: '', generateName: job-, uid: my-uid, annotations: {cellactor/instance-type: " +
			"c6*, pod.elotl.co/launch-type: spot, cellactor/retry-on-interruption: '1'}",
		spec:      "priority: 5, os: {name: linux}, volumes: [{name: a, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]",
		container: "securityContext: {privileged: false}, resources: {requests: {memory: 1Gi}}",
	}.pod(t)
	got, err := Admit(pod, provider.Traits{Name: "local", NoMemoryLimits: "no memory cgroup"})
	want := []string{
		"spec.priority: has no effect: only priorityClassName gives a pod a priority",
		"metadata.annotations[cellactor/instance-type]: has no effect on the local provider",
		"metadata.annotations[cellactor/retry-on-interruption]: has no effect on the local provider",
		"metadata.annotations[pod.elotl.co/launch-type]: has no effect on the local provider",
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if pod.Name != "" || pod.UID != "my-uid" {
		t.Errorf("the pod became %q with the UID %q", pod.Name, pod.UID)
	}
}

func TestWhatAKubeletWouldIgnoreGetsAWarning(t *testing.T) {
	const main, preferred = "spec.containers[0].", "preferredDuringSchedulingIgnoredDuringExecution"
	for field, s := range map[string]sketch{
		"metadata.finalizers":                      {metadata: "finalizers: [example.com/a]"},
		"spec.schedulerName":                       {spec: "schedulerName: other"},
		"spec.securityContext.seLinuxOptions":      {spec: "securityContext: {seLinuxOptions: {level: 's0:c1'}}"},
		"spec.securityContext.seLinuxChangePolicy": {spec: "securityContext: {seLinuxChangePolicy: Recursive}"},
		"spec.schedulingGroup":                     {spec: "schedulingGroup: {podGroupName: a}"},
		main + "securityContext.seLinuxOptions":    {container: "securityContext: {seLinuxOptions: {type: spc_t}}"},
		main + "securityContext.windowsOptions":    {container: "securityContext: {windowsOptions: {runAsUserName: a}}"},
		main + "lifecycle.preStop.tcpSocket":       {container: "lifecycle: {preStop: {tcpSocket: {port: 80}}}"},
		"spec.topologySpreadConstraints": {
			spec: "topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway}]",
		},
		"spec.affinity.podAntiAffinity." + preferred: {
			spec: "affinity: {podAntiAffinity: {" + preferred + ": [{weight: 1, podAffinityTerm: {topologyKey: a}}]}}",
		},
	} {
		got, err := Check(s.pod(t))
		if err != nil || len(got) != 1 || !strings.HasPrefix(got[0], field+": has no effect: ") {
			t.Errorf("%s: got %q, %v", field, got, err)
		}
	}
}

func TestAnAppArmorAnnotationIsRefusedOnlyAtAdmission(t *testing.T) {
	const key = "container.apparmor.security.beta.kubernetes.io/main"
	pod := sketch{metadata: "annotations: {" + key + ": unconfined}"}.pod(t)
	if warnings, err := Admit(pod, provider.Traits{}); err != nil || len(warnings) > 0 {
		t.Errorf("unconfined: got %q, %v", warnings, err)
	}
	pod.Annotations[key] = "runtime/default"
	_, err := Check(pod)
	wantRefusal(t, err, commands.Invalid, "metadata.annotations["+key+"]", "set it to unconfined")
	if onCells, onHosts := (Sites{}).Where(pod); onCells != nil || onHosts != nil {
		t.Errorf("a pod that is in the log has no place: %v, %v", onCells, onHosts)
	}
}

func TestFractionsOfAByteGetAWarning(t *testing.T) {
	got, err := Check(sketch{
		spec:      "volumes: [{name: a, emptyDir: {medium: Memory, sizeLimit: 64m}}]",
		container: "resources: {requests: {cpu: 100m, memory: 100m}, limits: {memory: 1.1Gi}}",
	}.pod(t))
	want := []string{
		"spec.containers[0].resources.limits[memory]: 1181116006400m is not a whole number of bytes",
		"spec.containers[0].resources.requests[memory]: 100m is not a whole number of bytes; did you mean 100Mi?",
		"spec.volumes[0].emptyDir.sizeLimit: 64m is not a whole number of bytes; did you mean 64Mi?",
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestADurationSaysWhatItLacks(t *testing.T) {
	for value, says := range map[string]string{
		"3": "needs a unit, such as 3s", "'1.5'": "needs a unit, such as 1.5s", "7d": "the largest unit is h", "1w2h": "the largest unit is h",
		"soon": "such as 3s", "3 seconds": "such as 3s", "true": "expected a duration", "[3s]": "expected a duration",
	} {
		var target struct {
			Every metav1.Duration `json:"every"`
		}
		wantRefusal(t, Document([]byte("every: "+value), &target), commands.Invalid, "every", says)
	}
}

func TestCheckUpdate(t *testing.T) {
	const limits = "resources: {limits: {cpu: 1}}"
	current := sketch{metadata: "uid: a, generateName: w, labels: {a: b}, creationTimestamp: null", container: limits}.admitted(t)
	err := CheckUpdate(current, sketch{metadata: "annotations: {a: b}", container: "args: [], resources: {limits: {cpu: 1000m}}"}.admitted(t))
	if err != nil {
		t.Error(err)
	}
	for field, updated := range map[string]sketch{
		"metadata.uid": {metadata: "uid: b", container: limits},
		"metadata.annotations[cellactor/instance-type]":    {metadata: "annotations: {cellactor/instance-type: a}", container: limits},
		"metadata.annotations[pod.elotl.co/instance-type]": {metadata: "annotations: {pod.elotl.co/instance-type: a}", container: limits},
		"spec.terminationGracePeriodSeconds":               {spec: "terminationGracePeriodSeconds: 1", container: limits},
		"spec.containers[0].args":                          {container: "args: [a], " + limits},
		"spec.containers[0].resources.limits[cpu]":         {container: "resources: {limits: {cpu: 2}}"},
	} {
		wantRefusal(t, CheckUpdate(current, updated.admitted(t)), commands.Invalid, field, "cannot change")
	}
}
