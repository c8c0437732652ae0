package bus

import (
	"encoding/base64"
	"errors"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/cellactor/cellactor/internal/wire"
)

const (
	// maxLogins bounds the logins being checked. One more is refused, and its
	// cell dials again.
	maxLogins = 256
	// answerWithin is how long a cell may take to answer a request.
	answerWithin = 5 * time.Minute
)

// A JoinFunc is given a token, and a public key whose holder has proved to be
// that. It returns the node that the key may speak for.
type JoinFunc func(token, key string) (node string, err error)

// AdmitCells answers the server's questions about keys that it does not know.
func (b *Bus) AdmitCells(conn *nats.Conn, join JoinFunc) error {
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
	signed, err := response.Encode(b.issuer)
	if err == nil {
		err = msg.Respond([]byte(signed))
	}
	if err != nil {
		b.log.Warn("a login could not be answered", "error", err)
	}
}

func (b *Bus) admit(request *jwt.AuthorizationRequestClaims, join JoinFunc) (string, error) {
	login := request.ConnectOptions
	if !signedNonce(login.Nkey, login.SignedNonce, request.ClientInformation.Nonce) {
		return "", errors.New("the connection has no key, or has not signed with it")
	}
	user := jwt.NewUserClaims(request.UserNkey)
	user.Audience = "CTL"
	var err error
	if login.Token == wire.LobbyLogin {
		err = b.enterLobby(request.ClientInformation, login.Nkey, user)
	} else {
		err = b.enterAsNode(request, join, user)
	}
	if err != nil {
		return "", err
	}
	return user.Encode(b.issuer)
}

func (b *Bus) enterAsNode(request *jwt.AuthorizationRequestClaims, join JoinFunc, user *jwt.UserClaims) error {
	key, l := request.ConnectOptions.Nkey, login{connection: request.ClientInformation.ID, run: request.ConnectOptions.Name}
	b.noteLogin(key, l)
	node, err := join(request.ConnectOptions.Token, key)
	if err == nil {
		err = b.seatLogin(key, l)
	}
	if err != nil {
		b.forgetLogin(key, l)
		return err
	}
	user.Name = node
	user.Pub.Allow.Add(wire.Subject(node, wire.FromAgent, "*"))
	user.Sub.Allow.Add(wire.Subject(node, wire.ToAgent, "*"), wire.Inbox(node)+".>")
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
