package keys

import (
	"crypto/hmac"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
)

// joinTokenPrefix names the format, and lets a scanner for secrets recognize a token.
const joinTokenPrefix = "cellactor1."

// A JoinToken is the content of a host's join token.
type JoinToken struct {
	URL string
	// CA is the DER of the certificate that verifies the controller.
	CA []byte
	SignedID
}

// A SignedID is the part of a join token that its host shows to the controller.
type SignedID struct {
	// ID names the token in the log.
	ID string `json:"id"`
	// Proof is the secret.
	Proof string `json:"proof"`
}

// SignedID signs a token's ID. The colon keeps the signature from passing for a cell's, whose payload has no colon.
func (s JoinSecret) SignedID(id string) SignedID {
	return SignedID{ID: id, Proof: s.sign("host:" + id)}
}

// Signed reports whether this secret has signed the ID.
func (s JoinSecret) Signed(signed SignedID) bool {
	return hmac.Equal([]byte(signed.Proof), []byte(s.SignedID(signed.ID).Proof))
}

// Text gives the token as one word that needs no quoting in a shell. Its checksum tells a copying
// mistake from a token that the controller refuses.
func (i JoinToken) Text() string {
	encode := base64.RawURLEncoding.EncodeToString
	return withChecksum(joinTokenPrefix + strings.Join([]string{encode([]byte(i.URL)), encode(i.CA), i.ID, i.Proof}, "."))
}

func withChecksum(body string) string {
	return fmt.Sprintf("%s.%08x", body, crc32.ChecksumIEEE([]byte(body)))
}

// ParseJoinToken undoes Text. Its errors quote nothing of the token.
func ParseJoinToken(text string) (JoinToken, error) {
	text = strings.TrimSpace(text)
	parts := strings.Split(text, ".")
	switch {
	case !strings.HasPrefix(text, joinTokenPrefix):
		return JoinToken{}, fmt.Errorf("this is not a join token: those begin with %q, and cellactor token makes one", joinTokenPrefix)
	case len(parts) < 6 || len(parts[5]) < 2*crc32.Size:
		return JoinToken{}, errors.New("the token is cut short; copy all of it, as one word")
	}
	url, urlErr := base64.RawURLEncoding.DecodeString(parts[1])
	ca, caErr := base64.RawURLEncoding.DecodeString(parts[2])
	if urlErr != nil || caErr != nil || text != withChecksum(strings.Join(parts[:5], ".")) {
		return JoinToken{}, errors.New("the token is damaged; copy it again, as one word")
	}
	return JoinToken{URL: string(url), CA: ca, SignedID: SignedID{ID: parts[3], Proof: parts[4]}}, nil
}
