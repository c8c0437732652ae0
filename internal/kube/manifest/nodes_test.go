package manifest

import (
	"strings"
	"testing"

	"github.com/cellactor/cellactor/commands"
)

func checkHost(t *testing.T, text string) (string, error) {
	t.Helper()
	var host commands.Host
	if err := Document([]byte("{"+text+"}"), &host); err != nil {
		t.Fatal(err)
	}
	return Host(host, nil)
}

func TestAHostIsNamedByItsNameOrItsAddress(t *testing.T) {
	for text, want := range map[string]string{
		"name: box.example, address: 10.0.0.1":                  "box.example",
		"address: 10.0.0.1":                                     "ip-10-0-0-1",
		"address: 'fd00::'":                                     "ip-fd00",
		"name: a, labels: {topology.kubernetes.io/zone: attic}": "a",
		"name: a, taints: [{key: k, effect: NoSchedule}, {key: k, effect: NoExecute}]": "a",
	} {
		if got, err := checkHost(t, text); got != want || err != nil {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
}

func TestRefusalsOfHosts(t *testing.T) {
	for _, c := range []struct{ text, field, says string }{
		{"", "name", "a name, an address or both"},
		{"name: GPU_Box", "name", "RFC 1123"},
		{"name: " + strings.Repeat("a.", 32) + "a", "name", "63"},
		{"address: '10.0.0.1:22'", "address", "an IP address"},
		{"address: 10.0.0.0/24", "address", "an IP address"},
		{"address: 'FD00:0::1'", "address", "shortest form"},
		{"address: '::ffff:10.0.0.1'", "address", "shortest form"},
		{"address: 'fe80::1%eth0'", "address", "an IP address"},
		{"name: a, labels: {rack: 'row 1'}", "labels", "row 1"},
		{"name: a, labels: {kubernetes.io/hostname: b}", "labels[kubernetes.io/hostname]", "the controller sets it"},
		{"name: a, taints: [{effect: NoSchedule}]", "taints[0].key", "non-empty"},
		{"name: a, taints: [{key: k, value: 'a b', effect: NoSchedule}]", "taints[0].value", "a b"},
		{"name: a, taints: [{key: k, effect: noschedule}]", "taints[0].effect", "NoSchedule"},
		{"name: a, taints: [{key: k, effect: NoExecute, timeAdded: '2030-01-01T00:00:00Z'}]", "taints[0].timeAdded", "the controller sets it"},
		{"name: a, taints: [{key: k, effect: NoSchedule}, {key: k, value: v, effect: NoSchedule}]", "taints[1]", "Duplicate"},
		{"name: a, capacity: {gpu: 1}", "capacity[gpu]", "nvidia.com/gpu"},
		{"name: a, capacity: {memory: 1e30}", "capacity[memory]", "64Ti"},
	} {
		t.Run(c.field, func(t *testing.T) {
			_, err := checkHost(t, c.text)
			wantRefusal(t, err, commands.Invalid, c.field, c.says)
		})
	}
}
