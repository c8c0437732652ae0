package manifest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider"
)

const cleanYAML = `apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
  - name: main
    image: app:1
    args:
    - |
      grüß
      😀
`

const cleanJSON = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"},
	"spec": {"containers": [{"name": "main", "image": "app:1", "args": ["gr\u00fcß\n\ud83d\ude00\n"]}]}}`

func decodeOne(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	pods, err := Pods([]byte(text))
	if err != nil || len(pods) != 1 {
		t.Fatalf("got %d pods, %v", len(pods), err)
	}
	return pods[0].Pod
}

func wantRefusal(t *testing.T, err error, code commands.Code, field, text string) {
	t.Helper()
	refusal, ok := errors.AsType[*commands.Error](err)
	if !ok {
		t.Fatalf("got %v, want a refusal", err)
	}
	if refusal.Code != code || refusal.Field != field || !strings.Contains(refusal.Message, text) ||
		!strings.Contains(refusal.Message, field) {
		t.Errorf("got %s at %q: %s\nwant %s at %q: …%s…", refusal.Code, refusal.Field, refusal.Message, code, field, text)
	}
}

func asUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := decodeOne(t, cleanYAML)
	if got := want.Spec.Containers[0].Args[0]; got != "grüß\n😀\n" {
		t.Fatalf("the argument is %q", got)
	}
	crlf := strings.ReplaceAll(cleanYAML, "\n", "\r\n")
	bare := strings.Replace(cleanJSON, `"apiVersion": "v1", "kind": "Pod",`, "", 1)
	for name, form := range map[string]struct {
		text  string
		count int
	}{
		"CRLF":              {crlf, 1},
		"CR":                {strings.ReplaceAll(cleanYAML, "\n", "\r"), 1},
		"BOM":               {byteOrderMark + cleanYAML, 1},
		"UTF-16LE":          {asUTF16(binary.LittleEndian, byteOrderMark+crlf), 1},
		"UTF-16BE":          {asUTF16(binary.BigEndian, byteOrderMark+cleanJSON), 1},
		"empty documents":   {"# top\n---\n---\n# nothing\n--- # web\n" + cleanYAML + "...\n---\n", 1},
		"documents":         {cleanYAML + "---\n" + cleanYAML, 2},
		"joined with BOMs":  {byteOrderMark + cleanYAML + "---\n" + byteOrderMark + cleanYAML, 2},
		"JSON":              {"\n " + cleanJSON, 1},
		"concatenated JSON": {cleanJSON + cleanJSON + "\n" + cleanJSON + "\n", 3},
		"flow YAML": {
			`{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: main, image: "app:1", args: ["grüß\n😀\n"]}]}}`, 1,
		},
		"List": {
			`{"apiVersion":"v1","kind":"List","metadata":{"resourceVersion":""},"items":[` + cleanJSON + "," + cleanJSON + "]}", 2,
		},
		"PodList":              {`{"apiVersion":"v1","kind":"PodList","items":[` + bare + "]}", 1},
		"kubectl run's output": {strings.Replace(cleanYAML, "  name: web", "  name: web\n  creationTimestamp: null", 1) + "status: {}\n", 1},
	} {
		t.Run(name, func(t *testing.T) {
			pods, err := Pods([]byte(form.text))
			if err != nil || len(pods) != form.count {
				t.Fatalf("got %d pods, %v", len(pods), err)
			}
			for _, pod := range pods {
				if diff := cmp.Diff(Pod{Pod: want}, pod); diff != "" {
					t.Error(diff)
				}
			}
		})
	}
}

// The library is the one that kubectl reads YAML with.
func TestYAMLMeansWhatItDoesToKubectl(t *testing.T) {
	for text := range strings.SplitSeq("yes|No|ON|off|y|n|yEs|'yes'|!!str yes|true|TRUE|~|null|Null|0755|0o755|089|0x1F|0b11|1_000|+1|-0|"+
		"1.0|1.10|.5|1e3|1e-3|12:30|1:2:3|2024-01-02|2024-01-02T03:04:05Z|500m|1.2.3|18446744073709551615|99999999999999999999|"+
		"!!binary aGk=|!!float 1|=|{on: 1}|{1: a}|[&a {p: 1, q: 2}, {<<: *a, q: 3}]|[&a {p: 1}, &b {p: 2, r: 3}, {<<: [*a, *b]}]", "|") {
		document := []byte("v: " + text)
		want, err := yaml.YAMLToJSON(document)
		if err != nil {
			t.Fatal(err)
		}
		root, err := firstParsed(parseYAML(document))
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := root.appendJSON(nil); !cmp.Equal(unmarshal(t, got), unmarshal(t, want)) {
			t.Errorf("%s is %s, and to kubectl %s", text, got, want)
		}
	}
}

func unmarshal(t *testing.T, data []byte) (value any) {
	t.Helper()
	if err := yaml.Unmarshal(data, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestMalformedManifests(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	deepAliases := "a0: &a0 x\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
		deepAliases += fmt.Sprintf("a%d: &a%[1]d [[[[[*a%d]]]]]\n", i, i-1)
	}
	const main = "spec.containers[0]."
	for name, c := range map[string]struct{ text, field, says string }{
		"empty":            {"# nothing\n---\n", "", "holds no pod"},
		"prose":            {"hello", "", "line 1: expected an object"},
		"a bare list":      {"[" + `{"kind": "Pod"}` + "]", "", "found a list"},
		"unknown field":    {cleanYAML + "    imagePulPolicy: Never", main + "imagePulPolicy", "did you mean imagePullPolicy? (line 13)"},
		"wrong case":       {cleanYAML + "    WorkingDIR: /", main + "WorkingDIR", "did you mean workingDir?"},
		"wrong case, kind": {"Kind: Pod", "Kind", "did you mean kind?"},
		"invisible":        {cleanYAML + "    tty\u200b: true", main + `"tty\u200b"`, "unknown field"},
		"duplicate":        {cleanYAML + "    image: b", main + "image", "duplicate field, first at line 8"},
		"duplicate, JSON":  {strings.Replace(cleanJSON, `"image"`, `"name": "b", "image"`, 1), main + "name", "duplicate field, first at line 2"},
		"no separator":     {cleanYAML + cleanYAML, "apiVersion", `"---"`},
		"bare boolean":     {cleanYAML + "    env: [{name: A, value: no}]", main + "env[0].value", "put it in quotes"},
		"string for list":  {cleanYAML + "    command: ls", main + "command", "expected a list, found a string"},
		"fraction":         {cleanYAML + "    ports: [{containerPort: 1.5}]", main + "ports[0].containerPort", "whole number"},
		"overflow":         {cleanYAML + "    ports: [{containerPort: 4294967376}]", main + "ports[0].containerPort", "32 bits"},
		"port of a probe":  {cleanYAML + "    livenessProbe: {tcpSocket: {port: []}}", main + "livenessProbe.tcpSocket.port", "found a list"},
		"quantity":         {cleanYAML + "    resources: {limits: {memory: 1GB}}", main + "resources.limits[memory]", `"1GB" is not a quantity`},
		"huge exponent":    {cleanYAML + "    resources: {limits: {cpu: '1e999999999'}}", main + "resources.limits[cpu]", "exponent"},
		"tiny exponent":    {cleanYAML + "    resources: {limits: {cpu: '1E-99999999999999999999'}}", main + "resources.limits[cpu]", "exponent"},
		"time":             {"apiVersion: v1\nkind: Pod\nmetadata: {creationTimestamp: noon}", "metadata.creationTimestamp", "noon"},
		"infinity":         {cleanYAML + "    tty: .inf", "", "line 13"},
		"no kind":          {"apiVersion: v1", "kind", "is required"},
		"other kind":       {"apiVersion: apps/v1\nkind: Deployment", "kind", "spec.template"},
		"other version":    {"apiVersion: v2\nkind: Pod", "apiVersion", "v1"},
		"misspelt items":   {"apiVersion: v1\nkind: List\nitem: []", "item", "did you mean items?"},
		"second document":  {cleanYAML + "---\n" + cleanYAML + "    x: 1", main + "x", `Pod "web" at line 14: `},
		"YAML syntax":      {"a: 1\nb: 2\nc: d: e", "", "line 3: malformed YAML"},
		"tab":              {"a:\n\tb: 1", "", "line 2: malformed YAML: found character that cannot start any token; indent with spaces"},
		"fence":            {"```yaml\na: 1\n```", "", "Markdown fence"},
		"no-break space":   {"a:\u00a01\nb: 2", "", "line 1 has a no-break space"},
		"JSON comment":     {"// web\n{\n\"a\": 1}", "", "JSON has none"},
		"control":          {"a: 1\nb: \x1b", "", "line 2"},
		"unmarked UTF-16":  {asUTF16(binary.LittleEndian, cleanYAML), "", "save the file as UTF-8"},
		"cut UTF-16":       {asUTF16(binary.LittleEndian, byteOrderMark+cleanYAML) + "x", "", "cut short"},
		"Latin-1":          {"a: 1\nb: gr\xfc", "", "line 2: the byte 0xFC is not UTF-8"},
		"template":         {"a: 1\nb: {{ .Values.b }}", "", "line 2: a key is a map; is this a template"},
		"JSON syntax":      {"{\"a\": 1,\n\"b\": 2\n\"c\": 3}", "", "line 3: malformed JSON"},
		"JSON cut short":   {cleanJSON[:len(cleanJSON)-1], "", "malformed JSON"},
		"JSON, then junk":  {cleanJSON + "}", "", "malformed JSON"},
		"unknown alias":    {"a: 1\nb: *c", "", "line 2"},
		"alias cycle":      {"a: &a [*a]", "", "inside its own anchor"},
		"alias bomb":       {bomb, "", "aliases expand past the limit"},
		"deep by aliases":  {deepAliases, "", "nesting is deeper"},
		"deep YAML":        {"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "", "nesting is deeper"},
		"very deep YAML":   {"a: " + strings.Repeat("[", 400_000), "", "nesting is deeper"},
		"deep JSON":        {strings.Repeat(`{"a":`, 100_000), "", "nesting is deeper"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Pods([]byte(c.text))
			wantRefusal(t, err, commands.Invalid, c.field, c.says)
		})
	}
}

func TestSizeLimits(t *testing.T) {
	atLimit := cleanYAML + "#" + strings.Repeat("x", MaxBytes-len(cleanYAML)-1)
	decodeOne(t, atLimit)
	_, err := Pods([]byte(atLimit + "x"))
	wantRefusal(t, err, commands.TooLarge, "", "512 KiB")

	_, err = Pods([]byte(cleanYAML + "    command: [&a " + strings.Repeat("x", MaxBytes/2) + ", *a]"))
	wantRefusal(t, err, commands.TooLarge, "", "as JSON")

	objects, err := podsOfFile(strings.Repeat(cleanYAML+"---\n", 5000))
	if err != nil || len(objects) != 5000 {
		t.Errorf("a large file gave %d objects, %v", len(objects), err)
	}
}

func TestExportedPod(t *testing.T) {
	data, err := os.ReadFile("testdata/exported.yaml")
	if err != nil {
		t.Fatal(err)
	}
	pods, err := Pods(data)
	if err != nil {
		t.Fatal(err)
	}
	for _, dropped := range []string{"status", "metadata.uid", "spec.nodeName", "kube-api-access-x7k2p", "last-applied-configuration"} {
		if !strings.Contains(strings.Join(pods[0].Warnings, "\n"), dropped) {
			t.Errorf("no warning of %s in %q", dropped, pods[0].Warnings)
		}
	}
	pod := pods[0].Pod
	if warnings, err := Admit(pod, provider.Traits{}); err != nil || len(warnings) > 0 {
		t.Errorf("admitted with %q, %v", warnings, err)
	}
	if pod.UID != "" || len(pod.Annotations)+len(pod.Spec.Containers[0].VolumeMounts) > 0 {
		t.Errorf("kept too much: %v", pod)
	}
}

func FuzzPods(f *testing.F) {
	exported, err := os.ReadFile("testdata/exported.yaml")
	testbed.Must(f, err)
	testbed.Seed(f, 200, cleanYAML, cleanJSON, string(exported),
		cleanYAML+"    resources: &r {limits: {cpu: 1}}\n  - {<<: {name: b}, resources: *r}\n  volumes: [~]")
	f.Fuzz(func(t *testing.T, data []byte) {
		pods, err := Pods(data)
		for _, pod := range pods {
			if _, err = Admit(pod.Pod, provider.Traits{}); err != nil {
				break
			}
		}
		if err != nil && commands.CodeOf(err) == "" {
			t.Errorf("%v is not a refusal", err)
		}
	})
}
