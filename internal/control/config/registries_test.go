package config_test

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func loadRegistries(text string) (workload.Registries, error) {
	c, err := config.Parse(defaults(), []byte("registries: {"+text+"}"))
	if err != nil {
		return nil, err
	}
	return c.Registries.Load()
}

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "ca.pem")
	testbed.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAPodGetsItsRegistriesAndNoKey(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("secret")}))
	all, err := loadRegistries(fmt.Sprintf(`docker.io: {mirrors: ["https://m.example/hub/", "http://localhost:5000"]},
		m.example: {caFile: %q}, other.example: {}`, fileWith(t, key+certificate)))
	testbed.Must(t, err)
	want := workload.Registries{"docker.io": {Mirrors: []string{"m.example/hub", "localhost:5000"}}, "m.example": {CA: certificate}}
	if diff := cmp.Diff(want, all.For("alpine:3", "quay.example/app", "Not An Image")); diff != "" {
		t.Error(diff)
	}
}

func TestBadRegistriesAreRefused(t *testing.T) {
	for text, says := range map[string]string{
		`hub: {}`:                                                                "registries.hub",
		`"https://a.example": {}`:                                                "not a registry's host",
		`index.docker.io: {}`:                                                    "write Docker Hub as docker.io",
		`a.example: {mirror: [b.example]}`:                                       "mirror",
		`a.example: {mirrors: ["http://b.example"]}`:                             "must serve HTTPS",
		`a.example: {mirrors: ["me:pw@b.example"]}`:                              "mirrors[0]",
		`a.example: {mirrors: ["b.example/v2"]}`:                                 "leave out /v2",
		`a.example: {caFile: ca.pem}`:                                            "absolute",
		`a.example: {caFile: /missing/ca.pem}`:                                   "registries.a.example.caFile",
		`a.example: {caFile: ` + fileWith(t, "text") + `}`:                       "no certificate",
		`a.example: {caFile: ` + fileWith(t, strings.Repeat("x", 200<<10)) + `}`: "128 KiB",
	} {
		if _, err := loadRegistries(text); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want an error with %q", text, err, says)
		}
	}
}
