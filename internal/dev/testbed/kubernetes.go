package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// A ControlPlane is the files and the command lines of a real Kubernetes. Its ports are fixed, so each
// needs a network namespace of its own.
type ControlPlane struct {
	t   testing.TB
	dir string
	ca  tls.Certificate
}

// APIServer is the URL of a ControlPlane's API server.
const APIServer = "https://127.0.0.1:6443"

// KubeletClient is the user as whom the API server calls kubelets.
const KubeletClient = "kube-apiserver-kubelet-client"

// NewControlPlane writes its keys into dir, and starts nothing.
func NewControlPlane(t testing.TB, dir string) *ControlPlane {
	t.Helper()
	NeedNamespaces(t)
	for _, program := range []string{"etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"} {
		NeedProgram(t, program)
	}
	Must(t, os.MkdirAll(dir, 0o700))
	p := &ControlPlane{t: t, dir: dir}
	p.ca = p.Issue("ca")
	for _, user := range []string{"apiserver", "service-accounts", KubeletClient} {
		p.Issue(user)
	}
	p.KubeconfigOf("admin", "system:masters")
	return p
}

// Path gives the path of a file such as "ca.crt" or "admin.kubeconfig".
func (p *ControlPlane) Path(name string) string { return filepath.Join(p.dir, name) }

// Issue writes USER.crt and USER.key, for a client or for a server on loopback.
func (p *ControlPlane) Issue(user string, groups ...string) tls.Certificate {
	p.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(p.t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: user, Organization: groups}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: p.ca.Leaf == nil, BasicConstraintsValid: true,
	}
	issuer := p.ca
	if template.IsCA {
		issuer = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	Must(p.t, err)
	private, err := x509.MarshalECPrivateKey(key)
	Must(p.t, err)
	pair, err := tls.LoadX509KeyPair(
		p.write(user+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		p.write(user+".key", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private})))
	Must(p.t, err)
	return pair
}

func (p *ControlPlane) write(name string, content []byte) (path string) {
	p.t.Helper()
	Must(p.t, os.WriteFile(p.Path(name), content, 0o600))
	return p.Path(name)
}

// KubeconfigOf writes USER.kubeconfig, with a certificate.
func (p *ControlPlane) KubeconfigOf(user string, groups ...string) (path string) {
	p.t.Helper()
	p.Issue(user, groups...)
	return p.kubeconfig(user, fmt.Sprintf("{client-certificate: %q, client-key: %q}", p.Path(user+".crt"), p.Path(user+".key")))
}

// KubeconfigWith writes NAME.kubeconfig, with a token.
func (p *ControlPlane) KubeconfigWith(name, token string) (path string) {
	p.t.Helper()
	return p.kubeconfig(name, fmt.Sprintf("{token: %q}", strings.TrimSpace(token)))
}

func (p *ControlPlane) kubeconfig(name, credentials string) string {
	p.t.Helper()
	return p.write(name+".kubeconfig", fmt.Appendf(nil, `apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: %s}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
`, APIServer, p.Path("ca.crt"), credentials))
}

// Core gives the command lines of etcd and the API server.
func (p *ControlPlane) Core() [][]string {
	const etcd = "http://127.0.0.1:2379"
	return [][]string{
		{"etcd", "--data-dir", p.Path("etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
			"--listen-peer-urls", "http://127.0.0.1:2380", "--log-level", "error"},
		{
			"kube-apiserver", "--etcd-servers", etcd, "--bind-address", "127.0.0.1",
			"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none",
			"--service-cluster-ip-range", "10.96.0.0/16", "--authorization-mode", "Node,RBAC", "--enable-admission-plugins", "NodeRestriction",
			"--client-ca-file", p.Path("ca.crt"), "--tls-cert-file", p.Path("apiserver.crt"), "--tls-private-key-file", p.Path("apiserver.key"),
			"--kubelet-client-certificate", p.Path(KubeletClient + ".crt"), "--kubelet-client-key", p.Path(KubeletClient + ".key"),
			"--service-account-issuer", APIServer, "--service-account-key-file", p.Path("service-accounts.key"),
			"--service-account-signing-key-file", p.Path("service-accounts.key"), "--allow-privileged",
		},
	}
}

// Controllers gives the command lines of the scheduler and the controller manager, which need the API server to be ready.
func (p *ControlPlane) Controllers() [][]string {
	common := []string{"--kubeconfig", p.Path("admin.kubeconfig"), "--leader-elect=false",
		"--secure-port", "0", "--kube-api-qps", "5000", "--kube-api-burst", "10000"}
	return [][]string{
		slices.Concat([]string{"kube-scheduler"}, common),
		slices.Concat([]string{
			"kube-controller-manager", "--root-ca-file", p.Path("ca.crt"), "--flex-volume-plugin-dir", p.Path("plugins"),
		}, common),
	}
}
