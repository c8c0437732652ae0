package natsserver

import (
	"encoding/base64"
	"errors"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/cellactor/cellactor/internal/api/agentrpc"
)

const (
	// maxLogins bounds the logins being checked. One more is refused, and its
	// cell dials again.
	maxLogins = 256
	// loginWithin is how long the servers wait for the answer to a login.
	loginWithin = 3 * time.Second
	// answerWithin is how long a cell may take to answer a request.
	answerWithin = 5 * time.Minute
)

// A JoinFunc is given a token, and a public key whose holder has proved to be
// that. It returns the node that the key may speak for.
type JoinFunc func(token, key string) (node string, err error)

// Admit answers the servers' questions about keys that they do not know.
func (b *Bus) Admit(conn *nats.Conn, join JoinFunc) error {
	slots := make(chan struct{}, maxLogins)
	busy := func(string, string) (string, error) { return "", errors.New("too many logins at once") }
	_, err := conn.Subscribe(server.AuthCalloutSubject, func(msg *nats.Msg) {
		select {
		case slots <- struct{}{}:
			go func() {
				defer func() { <-slots }()
				b.answerLogin(msg, join)
			}()
		default:
			b.answerLogin(msg, busy)
		}
	})
	return err
}

func (b *Bus) answerLogin(msg *nats.Msg, join JoinFunc) {
	if !b.Active() {
		return
	}
	request, err := jwt.DecodeAuthorizationRequestClaims(string(msg.Data))
	if err != nil {
		b.log.Warn("a login request cannot be read", "error", err)
		return
	}
	response := jwt.NewAuthorizationResponseClaims(request.UserNkey)
	response.Audience = request.Server.ID
	if response.Jwt, err = b.admit(request, join); err != nil {
		response.Error = err.Error()
	}
	signed, err := response.Encode(b.keys.Issuer)
	if err == nil {
		err = msg.Respond([]byte(signed))
	}
	if err != nil {
		b.log.Warn("a login could not be answered", "error", err)
	}
}

func (b *Bus) admit(request *jwt.AuthorizationRequestClaims, join JoinFunc) (string, error) {
	options := request.ConnectOptions
	if !signedNonce(options.Nkey, options.SignedNonce, request.ClientInformation.Nonce) {
		return "", errors.New("the connection has no key, or has not signed with it")
	}
	user := jwt.NewUserClaims(request.UserNkey)
	// The name is what the servers tell of the connection from then on.
	user.Audience, user.Name = "CTL", options.Nkey
	l := login{connection: connection{request.Server.ID, request.ClientInformation.ID}, run: options.Name}
	var err error
	switch options.Token {
	case "":
		err = b.enterAsUser(options.Nkey, l, user)
	case agentrpc.EnrolLogin:
		err = b.enterToEnrol(l.connection, request.ClientInformation.Host, options.Nkey, user)
	default:
		err = b.enterAsNode(options.Nkey, options.Token, l, join, user)
	}
	if err != nil {
		return "", err
	}
	return user.Encode(b.keys.Issuer)
}

func (b *Bus) enterAsUser(key string, l login, claims *jwt.UserClaims) error {
	b.noteLogin(key, l)
	user, known := b.userWith(key)
	if !known {
		b.forget(key, l.connection)
		return errors.New("no user has that key")
	}
	permit(user, claims)
	return nil
}

func (b *Bus) enterAsNode(key, token string, l login, join JoinFunc, user *jwt.UserClaims) error {
	b.noteLogin(key, l)
	node, err := join(token, key)
	if err == nil {
		err = b.seatLogin(key, l)
	}
	if err != nil {
		b.forget(key, l.connection)
		return err
	}
	user.Pub.Allow.Add(agentrpc.Subject(node, agentrpc.FromAgent, "*"))
	user.Sub.Allow.Add(agentrpc.Subject(node, agentrpc.ToAgent, "*"), agentrpc.Inbox(node)+".>")
	user.Resp = &jwt.ResponsePermission{MaxMsgs: 1, Expires: answerWithin}
	return nil
}

// signedNonce does the check that the server leaves to a callout.
func signedNonce(public, signature, nonce string) bool {
	key, err := nkeys.FromPublicKey(public)
	if err != nil || nonce == "" || !nkeys.IsValidPublicUserKey(public) {
		return false
	}
	raw, err := base64.RawURLEncoding.DecodeString(signature)
	return err == nil && key.Verify([]byte(nonce), raw) == nil
}
