package controller

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/durable"
	"github.com/cellactor/cellactor/internal/system/hostnet"
)

// A trust is how the controller proves who it is.
type trust struct {
	server *tls.Config
	// ca is the PEM by which cells and clients verify it, and own the DER of its own
	// authority, which is all that hosts need.
	ca, own []byte
}

// secure always gives the server a certificate of its own. Hosts know it by
// keys.ControllerName, and clients by whatever leads to this machine.
func (o Options) secure() (trust, error) {
	if err := os.MkdirAll(o.Dir.Keys(), 0o700); err != nil {
		return trust{}, err
	}
	authority, err := keys.LoadAuthority(o.Dir.AuthorityKey())
	if err != nil {
		return trust{}, err
	}
	var public string
	if address, err := url.Parse(o.Config.PublicURL()); err == nil {
		public = address.Hostname()
	}
	own, err := authority.Issue(o.ownNames(public)...)
	if err != nil {
		return trust{}, err
	}
	t := trust{
		server: &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{own}}, ca: authority.PEM(), own: authority.DER(),
	}
	if o.Config.TLS.CertFile != "" {
		given, givenCA, err := o.givenCertificate(public)
		if err != nil {
			return trust{}, commands.RefuseField("tls", "%v", err)
		}
		t.server.Certificates, t.ca = []tls.Certificate{given, own}, slices.Concat(t.ca, givenCA)
	}
	return t, durable.WriteFile(o.Dir.CA(), t.ca)
}

// scratchCA tries secure without making the files of a real start.
func (o Options) scratchCA() ([]byte, error) {
	scratch, err := os.MkdirTemp("", "cellactor-doctor-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	o.Dir = datadir.Dir(scratch)
	t, err := o.secure()
	return t.ca, err
}

func (o Options) ownNames(public string) []string {
	listening, _, _ := net.SplitHostPort(o.Listen)
	hostname, _ := os.Hostname() // A machine that cannot say has none.
	names := append([]string{keys.ControllerName, public, listening, hostname, "localhost", "127.0.0.1", "::1"}, hostnet.Addresses()...)
	// A certificate can hold only ASCII.
	return slices.DeleteFunc(names, func(name string) bool {
		return name == "" || strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII })
	})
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
