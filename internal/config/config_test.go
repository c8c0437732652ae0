package config_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/config"
)

func TestAFileChangesOnlyWhatItNames(t *testing.T) {
	want := config.Default()
	want.Health.LostAfter.Duration = time.Minute
	want.WarmPools = []config.WarmPool{{Count: 2, Images: []string{"alpine:3"}}}
	for _, text := range []string{
		"health: {lostAfter: 1m}\nwarmPools: [{count: 2, images: [alpine:3]}]\n",
		"\ufeff---\r\n# mine\r\nhealth:\r\n  lostAfter: 60s\r\nlimits:\r\nwarmPools:\r\n- count: 2\r\n  images:\r\n  - alpine:3\r\n---\r\n",
		`{"health": {"lostAfter": "1m"}, "warmPools": [{"count": 2, "images": ["alpine:3"]}]}`,
	} {
		got, err := config.Parse([]byte(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}
	if got, err := config.Parse([]byte("# nothing yet\n")); err != nil || !cmp.Equal(got, config.Default()) {
		t.Errorf("an empty file gives %+v, %v", got, err)
	}
}

func TestARefusalNamesTheField(t *testing.T) {
	for text, field := range map[string]string{
		"pods: {allow: [root]}":                    "pods.allow[0]",
		"pods: {clusterDNS: [dns.example]}":        "pods.clusterDNS[0]",
		"pods: {clusterDomain: Local.}":            "pods.clusterDomain",
		"secrets: {keyFile: ~/key}":                "secrets.keyFile",
		"provider: cloud":                          "provider",
		"limits: {maxCell: 3}":                     "limits.maxCell",
		"limits: {maxCells: 0}":                    "limits.maxCells",
		"limits: {maxCells: many}":                 "limits.maxCells",
		"health: {heartbeat: 3}":                   "health.heartbeat",
		"health: {heartbeat: 0s}":                  "health.heartbeat",
		"health: {heartbeat: 10s}":                 "health.unknownAfter",
		"health: {lostAfter: 5s}":                  "health.lostAfter",
		"deadlines: {start: -1m}":                  "deadlines.start",
		"output: {maxAge: 7d}":                     "output.maxAge",
		"output: {maxPerPod: 1Ki}":                 "output.maxPerPod",
		"warmPools: [{instanceType: t3.small}]":    "warmPools[0].instanceType",
		"warmPools: [{count: -1}]":                 "warmPools[0].count",
		"warmPools: [{count: 60}, {count: 60}]":    "warmPools[1].count",
		"warmPools: [{count: 1, images: ['A b']}]": "warmPools[0].images[0]",
	} {
		_, err := config.Parse([]byte(text))
		if refusal, ok := errors.AsType[*commands.Error](err); !ok || refusal.Field != field {
			t.Errorf("%s: got %v, want a refusal of %s", text, err, field)
		}
	}
}
