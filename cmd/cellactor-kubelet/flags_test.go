package main

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestBadFlagsAreNamed(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for args, want := range map[string]string{
		"":                        "pass --kubeconfig",
		"--kubeconfig nowhere":    "nowhere",
		"--node-name Big":         `--node-name: "Big"`,
		"--node-labels a=b/c":     `--node-labels: "a"`,
		"--capacity cpu=lots":     `cpu is an amount such as 10k, not "lots"`,
		"--capacity cpu=-1":       `not "-1"`,
		"--capacity cores=4":      `"cores" is not among cpu,`,
		"--cluster-dns dns":       "--cluster-dns",
		"--cluster-domain a..b":   "--cluster-domain",
		"--token-max-age 0":       "--token-max-age",
		"--tls-cert-file own.crt": "tls-private-key-file",
	} {
		cmd := newCommand()
		cmd.SetArgs(append([]string{}, strings.Fields(args)...))
		if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", args, err, want)
		}
	}
}
