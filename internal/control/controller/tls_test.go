package controller

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/hostnet"
)

func tlsOptions(t *testing.T, controllerURL string) Options {
	options := Options{Dir: datadir.Dir(t.TempDir()), Listen: "0.0.0.0:4222", Config: config.Default()}
	options.Config.Drivers = reachedAt(controllerURL)
	return options
}

func reachedAt(url string) []provider.Driver {
	return []provider.Driver{{PublicURL: func() string { return url }}}
}

func handshake(server *tls.Config, ca []byte, name string) error {
	near, far := net.Pipe()
	defer near.Close()
	go func() {
		_ = tls.Server(far, server).Handshake() // The client's verdict is the one that counts.
		far.Close()
	}()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	client := tls.Client(near, &tls.Config{RootCAs: roots, ServerName: name})
	return client.Handshake()
}

func TestCellsGoOnTrustingARestartedController(t *testing.T) {
	options := tlsOptions(t, "tls://10.0.0.5:4222")
	first, err := options.secure()
	testbed.Must(t, err)
	restarted, err := options.secure()
	testbed.Must(t, err)
	hostname, err := os.Hostname()
	testbed.Must(t, err)
	for _, name := range append(hostnet.Addresses(), "10.0.0.5", "localhost", keys.ControllerName, hostname) {
		testbed.Must(t, handshake(restarted.server, first.ca, name))
	}
	if strings.Contains(string(first.ca), "PRIVATE") {
		t.Error("the key would go into the user data")
	}
}

func TestAGivenCertificateIsUsedOnlyIfCellsWouldAcceptIt(t *testing.T) {
	dir := t.TempDir()
	authority, err := keys.LoadAuthority(filepath.Join(dir, "theirs.key"))
	testbed.Must(t, err)
	pair, err := authority.Issue("cells.example")
	testbed.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	testbed.Must(t, err)
	write := func(name string, text []byte) string {
		testbed.Must(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
		return filepath.Join(dir, name)
	}
	options := tlsOptions(t, "tls://cells.example:4222")
	options.Config.TLS = config.TLS{
		CertFile: write("cert", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		KeyFile:  write("key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), CAFile: write("ca", authority.PEM()),
	}
	trust, err := options.secure()
	testbed.Must(t, err)
	testbed.Must(t, handshake(trust.server, authority.PEM(), "cells.example"))
	testbed.Must(t, handshake(trust.server, trust.ca, "localhost"))
	testbed.Must(t, handshake(trust.server, keys.CertificatePEM(trust.own), keys.ControllerName))

	options.Config.Drivers = reachedAt("tls://other.example:4222")
	if _, err := options.secure(); err == nil || !strings.Contains(err.Error(), "not other.example") {
		t.Errorf("got %v", err)
	}
}
