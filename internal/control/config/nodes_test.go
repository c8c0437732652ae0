package config_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/control/config"
)

func parsed(t *testing.T, text string) config.Config {
	t.Helper()
	c, err := config.Parse(defaults(), []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestStaticNodesGetTheirNamesAndCapacity(t *testing.T) {
	c := parsed(t, `
provider: none
nodes:
  defaultCapacity: {cpu: 2}
  static:
  - {name: box, labels: {rack: a}, capacity: {cpu: 8}}
  - address: 10.0.0.7
  - address: fd00::7
`)
	cpus := func(n string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(n)}
	}
	want := []commands.Host{
		{Name: "box", Labels: map[string]string{"rack": "a"}, Capacity: cpus("8")},
		{Name: "ip-10-0-0-7", Address: "10.0.0.7", Capacity: cpus("2")},
		{Name: "ip-fd00--7", Address: "fd00::7", Capacity: cpus("2")},
	}
	if diff := cmp.Diff(want, c.Nodes.Declared()); diff != "" {
		t.Error(diff)
	}
}

func TestDiscoveryGoesByWholeNames(t *testing.T) {
	pattern := parsed(t, `nodes: {discover: 'gpu-\d+|db'}`).Nodes.Pattern()
	for name, want := range map[string]bool{"gpu-1": true, "db": true, "gpu-1-old": false, "my-db": false, "": false} {
		if got := pattern.MatchString(name); got != want {
			t.Errorf("%q: got %t", name, got)
		}
	}
	if pattern := defaults().Nodes.Pattern(); pattern != nil {
		t.Errorf("the default discovers %s", pattern)
	}
}

func TestRefusalsOfNodesAndCells(t *testing.T) {
	for _, c := range []struct{ text, field, says string }{
		{"nodes: {static: [{}]}", "nodes.static[0].name", "a name, an address or both"},
		{"nodes: {static: [box]}", "nodes.static[0]", ""},
		{"nodes: {static: [{name: a, label: {}}]}", "nodes.static[0].label", "labels"},
		{"nodes: {static: [{address: box.example}]}", "nodes.static[0].address", "a DNS name goes in name"},
		{"nodes: {static: [{name: a}, {name: a}]}", "nodes.static[1]", "the name a"},
		{"nodes: {static: [{name: a, address: 10.0.0.1}, {name: b, address: 10.0.0.1}]}", "nodes.static[1]", "the address 10.0.0.1"},
		{"nodes: {static: [{name: ip-10-0-0-1}, {address: 10.0.0.1}]}", "nodes.static[1]", "the name ip-10-0-0-1"},
		{"nodes: {static: [{address: 10.0.0.1}, {address: 10.0.0.1}]}", "nodes.static[1]", "the address 10.0.0.1"},
		{"nodes: {defaultCapacity: {pods: 3}}", "nodes.defaultCapacity[pods]", "cpu"},
		{"nodes: {defaultCapacity: {cpu: -1}}", "nodes.defaultCapacity[cpu]", "from 0"},
		{"nodes: {discover: '*-gpu'}", "nodes.discover", "repetition"},
		{"nodes: {discover: 'a)(b'}", "nodes.discover", "unexpected )"},
		{`nodes: {discover: '\Qa'}`, "nodes.discover", "missing closing )"},
		{"cells: {labels: {kubernetes.io/arch: arm64}}", "cells.labels[kubernetes.io/arch]", "the controller sets it"},
		{"cells: {taints: [{key: a}]}", "cells.taints[0].effect", "NoSchedule"},
		{"{provider: none, warmPools: [{count: 1}]}", "warmPools[0]", "no cells to keep warm"},
	} {
		_, err := config.Parse(defaults(), []byte(c.text))
		if refusal, ok := errors.AsType[*commands.Error](err); !ok || refusal.Field != c.field || !strings.Contains(refusal.Message, c.says) {
			t.Errorf("%s: got %v, want a refusal of %s with %q", c.text, err, c.field, c.says)
		}
	}
}

func TestSettingsForNodesThatDoNothingAreNamed(t *testing.T) {
	for text, want := range map[string][]string{
		"{provider: none, nodes: {static: [{name: a}]}}":                  nil,
		"{provider: fake, cells: {labels: {a: b}}}":                       nil,
		"{provider: none, cells: {labels: {a: b}}, nodes: {discover: a}}": {"cells", "nodes.discover"},
	} {
		if diff := cmp.Diff(want, parsed(t, text).Ineffective()); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
}
