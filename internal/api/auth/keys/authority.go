package keys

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
	"time"

	"github.com/cellactor/cellactor/internal/system/durable"
)

const (
	// authorityYears is long, since cells and clients hold copies that cannot be replaced.
	authorityYears = 30
	// clockSkew is how far behind a new machine's clock may be.
	clockSkew = 24 * time.Hour
)

// ControllerName is in every controller's own certificate. Hosts verify it rather
// than the name that they dial, so any way to the controller will do.
const ControllerName = "cellactor.internal"

// An Authority vouches for the controller to its cells and clients.
type Authority struct{ pair tls.Certificate }

// LoadAuthority reads the certificate and the key in a file, which it makes if there is none.
func LoadAuthority(path string) (Authority, error) {
	text, err := durable.ReadOrCreate(path, newAuthority)
	if err != nil {
		return Authority{}, fmt.Errorf("the key %s: %w", path, err)
	}
	pair, err := tls.X509KeyPair(text, text)
	if err != nil {
		return Authority{}, fmt.Errorf(
			"the key %s is damaged, and running cells trust no other; restore it, or remove it to have a new one made: %w", path, err)
	}
	return Authority{pair}, nil
}

func newAuthority() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "cellactor " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().AddDate(authorityYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return PairPEM(tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key})
}

// PairPEM encodes a certificate, and then its key.
func PairPEM(pair tls.Certificate) ([]byte, error) {
	private, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	return append(CertificatePEM(pair.Certificate[0]), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), err
}

// CertificatePEM encodes a certificate.
func CertificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// PEM is the certificate, without the key.
func (a Authority) PEM() []byte { return CertificatePEM(a.DER()) }

// DER is the certificate in binary form.
func (a Authority) DER() []byte { return a.pair.Certificate[0] }

// Issue makes a server's certificate for some names and addresses. It is valid for a client too, since
// the servers of a cluster connect to each other.
func (a Authority) Issue(hosts ...string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "cellactor"}, NotBefore: time.Now().Add(-clockSkew), NotAfter: a.pair.Leaf.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
	return tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}, err
}
