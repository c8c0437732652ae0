package controller

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"os"
	"slices"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/durable"
	"github.com/cellactor/cellactor/internal/keys"
)

// secure gives the server's side of TLS, and the PEM by which cells verify it.
// Clients on this machine know the controller as localhost, for which it always
// has a certificate of its own.
func (o Options) secure() (server *tls.Config, ca []byte, err error) {
	if err := os.MkdirAll(o.Dir.Keys(), 0o700); err != nil {
		return nil, nil, err
	}
	authority, err := keys.LoadAuthority(o.Dir.AuthorityKey())
	if err != nil {
		return nil, nil, err
	}
	public, _ := url.Parse(o.Config.EC2.ControllerURL) // The configuration has been checked.
	hosts := []string{public.Hostname(), "localhost", "127.0.0.1", "::1"}
	listening, _, _ := net.SplitHostPort(o.Listen)
	own, err := authority.Issue(slices.DeleteFunc(append(hosts, listening), func(host string) bool { return host == "" })...)
	if err != nil {
		return nil, nil, err
	}
	server, ca = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{own}}, authority.PEM()
	if o.Config.TLS.CertFile != "" {
		given, givenCA, err := o.givenCertificate(public.Hostname())
		if err != nil {
			return nil, nil, commands.RefuseField("tls", "%v", err)
		}
		server.Certificates, ca = []tls.Certificate{given, own}, slices.Concat(ca, givenCA)
	}
	return server, ca, durable.WriteFile(o.Dir.CA(), ca)
}

// givenCertificate refuses one that no cell would accept.
func (o Options) givenCertificate(host string) (pair tls.Certificate, ca []byte, err error) {
	files := o.Config.TLS
	if pair, err = tls.LoadX509KeyPair(files.CertFile, files.KeyFile); err != nil {
		return pair, nil, err
	}
	if ca, err = os.ReadFile(files.CAFile); err != nil {
		return pair, nil, err
	}
	verify := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	verify.Roots.AppendCertsFromPEM(ca)
	for _, der := range pair.Certificate[1:] {
		if intermediate, err := x509.ParseCertificate(der); err == nil {
			verify.Intermediates.AddCert(intermediate)
		}
	}
	_, err = pair.Leaf.Verify(verify)
	return pair, ca, err
}
