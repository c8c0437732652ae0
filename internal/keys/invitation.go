package keys

import (
	"crypto/hmac"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
)

// invitationPrefix gives the format, and lets a scanner for secrets know one.
const invitationPrefix = "cellactor1."

// An Invitation is what a host's join token says.
type Invitation struct {
	URL string
	// CA is the DER of the certificate that verifies the controller.
	CA []byte
	Ticket
}

// A Ticket is the part of an invitation that its host shows to the controller.
type Ticket struct {
	// ID names the token in the log.
	ID string `json:"id"`
	// Proof is the secret.
	Proof string `json:"proof"`
}

// Ticket vouches for a token's ID. No cell's token is signed with a colon in it.
func (s JoinSecret) Ticket(id string) Ticket { return Ticket{ID: id, Proof: s.sign("host:" + id)} }

// Signed reports whether a ticket is one of ours.
func (s JoinSecret) Signed(ticket Ticket) bool {
	return hmac.Equal([]byte(ticket.Proof), []byte(s.Ticket(ticket.ID).Proof))
}

// Text is the token: one word that no shell changes. Its checksum tells a slip in
// copying from a token that the controller does not accept.
func (i Invitation) Text() string {
	encode := base64.RawURLEncoding.EncodeToString
	return withChecksum(invitationPrefix + strings.Join([]string{encode([]byte(i.URL)), encode(i.CA), i.ID, i.Proof}, "."))
}

func withChecksum(body string) string {
	return fmt.Sprintf("%s.%08x", body, crc32.ChecksumIEEE([]byte(body)))
}

// ParseInvitation undoes Text. Its errors quote nothing of the token.
func ParseInvitation(text string) (Invitation, error) {
	text = strings.TrimSpace(text)
	parts := strings.Split(text, ".")
	switch {
	case !strings.HasPrefix(text, invitationPrefix):
		return Invitation{}, fmt.Errorf("this is not a join token: those begin with %q, and cellactor token makes one", invitationPrefix)
	case len(parts) < 6 || len(parts[5]) < 2*crc32.Size:
		return Invitation{}, errors.New("the token is cut short; copy all of it, as one word")
	}
	url, urlErr := base64.RawURLEncoding.DecodeString(parts[1])
	ca, caErr := base64.RawURLEncoding.DecodeString(parts[2])
	if urlErr != nil || caErr != nil || text != withChecksum(strings.Join(parts[:5], ".")) {
		return Invitation{}, errors.New("the token is damaged; copy it again, as one word")
	}
	return Invitation{URL: string(url), CA: ca, Ticket: Ticket{ID: parts[3], Proof: parts[4]}}, nil
}
