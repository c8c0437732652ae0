package boot

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

const agentText = "the agent"

// serveAgent gives a Config whose controller serves the agent through handler.
func serveAgent(t *testing.T, handler http.HandlerFunc) Config {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	digest := sha256.Sum256([]byte(agentText))
	return Config{
		ControllerURL: "tls://127.0.0.1:4222", CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		AgentURL: server.URL + "/agent", AgentSHA256: hex.EncodeToString(digest[:]), AgentFromController: true,
		Heartbeat: 5 * time.Second, JoinWithin: 9*time.Minute + time.Second, AloneFor: time.Hour,
	}
}

func TestUserDataRepeatsAndHoldsNoKey(t *testing.T) {
	c := serveAgent(t, nil)
	first, err := UserData(c)
	c.CA = append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("secret")}), c.CA...)
	if second, _ := UserData(c); err != nil || !bytes.Equal(first, second) || !bytes.HasPrefix(first, []byte("#!/bin/bash\n")) {
		t.Errorf("%v\n%s\n%s", err, first, second)
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	good := serveAgent(t, nil)
	for _, test := range []struct {
		want  string
		spoil func(*Config)
	}{
		{"tls://host:port", func(c *Config) { c.ControllerURL = "nats://host:4222" }},
		{"tls://host:port", func(c *Config) { c.ControllerURL = "tls://user:secret@host:4222" }},
		{"tls://host:port", func(c *Config) { c.ControllerURL = "tls://host" }},
		{"no certificate", func(c *Config) { c.CA = []byte("'; reboot") }},
		{"EC2 allows 16384", func(c *Config) { c.CA = bytes.Repeat(c.CA, 20) }},
		{"SHA-256", func(c *Config) { c.AgentSHA256 = "$(reboot)" }},
		{"https://", func(c *Config) { c.AgentURL = "--config=/etc/shadow" }},
		{"https://", func(c *Config) { c.AgentURL += "#\x00" }},
		{"no login", func(c *Config) { c.AgentURL = "https://user:secret@host/agent" }},
		{"above zero", func(c *Config) { c.AloneFor = 0 }},
	} {
		c := good
		test.spoil(&c)
		if _, err := UserData(c); err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}
