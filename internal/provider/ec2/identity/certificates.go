package identity

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	_ "embed"
	"encoding/pem"
	"errors"
)

//go:embed certificates.txt
var certificates []byte

// published gives text whose first certificate is the region's, or nil.
func published(region string) []byte {
	_, text, _ := bytes.Cut(certificates, []byte("\nRegion: "+region+"\n"))
	return text
}

func parseCertificate(text []byte) (*x509.Certificate, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("it is not in PEM")
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, err
	}
	if key, ok := certificate.PublicKey.(*rsa.PublicKey); !ok || key.N.BitLen() < 2048 {
		return nil, errors.New("of the three that AWS publishes for a region, it must be the RSA-2048 one")
	}
	return certificate, nil
}
