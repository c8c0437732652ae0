// Package identity lets an instance prove which one it is, with the identity
// document that AWS signs. A document can be replayed, so whoever verifies one
// must also accept it only once.
package identity

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/smallstep/pkcs7"
)

const (
	// prefix has a colon, which base64url has not.
	prefix = "ec2:"
	// maxToken leaves room for the rest of a NATS CONNECT line of 4,096 bytes.
	// AWS's documents take about half of it.
	maxToken = 3500
)

// Token makes a NATS token of the metadata service's
// /latest/dynamic/instance-identity/rsa2048.
func Token(rsa2048 string) string { return prefix + strings.Join(strings.Fields(rsa2048), "") }

// IsToken tells these tokens from others. It verifies nothing.
func IsToken(token string) bool { return strings.HasPrefix(token, prefix) }

// A Document is what AWS says of an instance.
type Document struct {
	Account    string `json:"accountId"`
	Region     string `json:"region"`
	InstanceID string `json:"instanceId"`
}

// A Verifier checks the tokens of one region.
type Verifier struct {
	region      string
	certificate *x509.Certificate
}

// NewVerifier trusts the given certificate alone or, if that is empty, the one
// that AWS publishes for the region.
func NewVerifier(region string, certificatePEM []byte) (*Verifier, error) {
	if len(certificatePEM) == 0 {
		if certificatePEM = published(region); certificatePEM == nil {
			return nil, fmt.Errorf("this build has no certificate for the instances of region %q: "+
				"configure the region's RSA-2048 certificate, from AWS's EC2 user guide", region)
		}
	}
	certificate, err := parseCertificate(certificatePEM)
	if err != nil {
		return nil, fmt.Errorf("read the certificate for instance identity documents: %w", err)
	}
	return &Verifier{region: region, certificate: certificate}, nil
}

// Verify gives the document in a token, if it is signed and of the region. The
// caller checks the account and the instance.
func (v *Verifier) Verify(token string) (Document, error) {
	signed, err := parse(token)
	if err != nil {
		return Document{}, fmt.Errorf("read the instance identity document: %w", err)
	}
	// Whatever certificates the token brought are its sender's.
	signed.Certificates = []*x509.Certificate{v.certificate}
	if signed.Verify() != nil {
		return Document{}, fmt.Errorf("the instance identity document is not signed with the certificate for %s", v.region)
	}
	var d Document
	if err := json.Unmarshal(signed.Content, &d); err != nil || d.Account == "" || d.InstanceID == "" {
		return Document{}, errors.New("what was signed is not an instance identity document")
	}
	if d.Region != v.region {
		return Document{}, fmt.Errorf("instance %s is in region %q, not %s", d.InstanceID, d.Region, v.region)
	}
	return d, nil
}

func parse(token string) (*pkcs7.PKCS7, error) {
	if !IsToken(token) || len(token) > maxToken {
		return nil, errors.New("the token is of another kind, or too long")
	}
	ber, err := base64.StdEncoding.DecodeString(token[len(prefix):])
	if err != nil {
		return nil, err
	}
	if rest, ok := skipElement(ber, maxDepth); !ok || len(rest) > 0 {
		return nil, errors.New("it is not well-formed BER")
	}
	signed, err := pkcs7.Parse(ber)
	if err != nil {
		return nil, errors.New("it is not PKCS #7")
	}
	if len(signed.Signers) != 1 {
		return nil, errors.New("it must have one signer")
	}
	return signed, nil
}
