package manifest

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/provider"
)

func filled(attributes string) string {
	return "{name: v, csi: {driver: cellactor, volumeAttributes: {" + attributes + "}}}"
}

func TestRefusalsOfFiles(t *testing.T) {
	const attributes, artifacts = "spec.volumes[0].csi.volumeAttributes", "metadata.annotations[cellactor/artifacts]"
	volume := func(attributes string) sketch { return sketch{spec: "volumes: [" + filled(attributes) + "]"} }
	saving := func(paths string) sketch {
		return sketch{metadata: `annotations: {cellactor/artifacts: "` + paths + `"}`}
	}
	projected := saving("/app/out/*")
	projected.spec, projected.container = "volumes: [{name: c, configMap: {name: c}}]", "volumeMounts: [{name: c, mountPath: /app}]"
	two := saving("/out")
	two.spec = "containers: [{name: a, image: a}, {name: b, image: b}]"
	for _, c := range []struct {
		sketch
		field, says string
	}{
		{sketch{spec: "volumes: [{name: v, csi: {driver: ebs.csi.aws.com}}]"}, "spec.volumes[0].csi.driver", "driver cellactor"},
		{volume(""), attributes, "exactly one"},
		{volume("upload: a, cache: b"), attributes, "exactly one"},
		{volume("upload: a, falback: b"), attributes + "[falback]", "no such attribute"},
		{volume("upload: a, fallback: b"), attributes + "[fallback]", "only a cache"},
		{volume("cache: feature/x"), attributes + "[cache]", "lower case"},
		{volume("artifactsOf: other"), attributes + "[artifactsOf]", "pod/NAME"},
		{volume("artifactsOf: pod/web"), attributes + "[artifactsOf]", "its own"},
		{
			sketch{spec: "volumes: [" + filled("cache: k") + ", " + strings.Replace(filled("cache: k"), "name: v", "name: w", 1) + "]"},
			"spec.volumes[1].csi.volumeAttributes[cache]", "Duplicate",
		},
		{saving(" "), artifacts, "from 1 to 32"},
		{saving("out"), artifacts, "absolute"},
		{saving("/a/../b"), artifacts, "'..'"},
		{saving("/a,/b"), artifacts, "no comma"},
		{saving("/a/[b"), artifacts, "glob"},
		{saving("/a main:/a/"), artifacts, "Duplicate"},
		{saving("other:/a"), artifacts, `no container "other"`},
		{projected, artifacts, "nothing is saved"},
		{two, artifacts, "CONTAINER:PATH"},
		{sketch{metadata: `annotations: {cellactor/keep-on-failure: "30"}`}, "metadata.annotations[cellactor/keep-on-failure]", "such as 30m"},
	} {
		_, err := Admit(c.pod(t), provider.Traits{})
		wantRefusal(t, err, commands.Invalid, c.field, c.says)
	}
}

func TestFilesThatWouldDoNothingGetAWarning(t *testing.T) {
	pod := sketch{
		metadata: `annotations: {cellactor/keep-on-failure: 30m, cellactor/artifacts: "/out\n/src/**/*.{xml,txt}"}`,
		spec:     "volumes: [" + filled("upload: src") + "]",
	}.pod(t)
	warnings, err := Admit(pod, provider.Traits{})
	if err != nil || len(warnings) != 2 ||
		!strings.Contains(warnings[0], "no container mounts") || !strings.Contains(warnings[1], "not Never") {
		t.Errorf("got %q, %v", warnings, err)
	}
}

func TestAnEphemeralContainerGetsNoMoreThanAnother(t *testing.T) {
	pod := sketch{container: "envFrom: [{secretRef: {name: own}}]"}.admitted(t)
	traits := provider.Traits{Refused: map[provider.Privilege]string{provider.Privileged: "not here"}}
	admit := func(fields string) error {
		var c corev1.EphemeralContainer
		if err := yaml.UnmarshalStrict([]byte("{name: shell, image: busybox, "+fields+"}"), &c); err != nil {
			t.Fatal(err)
		}
		_, err := AdmitEphemeral(pod, &c, traits)
		return err
	}
	if err := admit("targetContainerName: main, stdin: true, envFrom: [{secretRef: {name: own}}], " +
		"securityContext: {capabilities: {add: [SYS_PTRACE]}}"); err != nil {
		t.Error(err)
	}
	for fields, want := range map[string][2]string{
		"securityContext: {privileged: true}":        {"container.securityContext.privileged", "not here"},
		"envFrom: [{secretRef: {name: other}}]":      {"container.env", "may not read"},
		"ports: [{containerPort: 80}]":               {"container.ports", "cannot be set"},
		"resources: {limits: {nvidia.com/gpu: 1}}":   {"container.resources", "cannot be set"},
		"targetContainerName: other":                 {"container.targetContainerName", "no such container"},
		"volumeMounts: [{name: v, mountPath: /v}]":   {"container.volumeMounts[0].name", "no volume"},
		"livenessProbe: {exec: {command: [false1]}}": {"container.livenessProbe", "cannot be set"},
	} {
		wantRefusal(t, admit(fields), commands.Invalid, want[0], want[1])
	}
}
