package natsserver

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"text/template"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/system/failover"
)

//go:embed accounts.conf
var accountsTemplate string

// Keys are those that the servers' configuration names.
type Keys struct {
	// Controller has all rights in its account, and Issuer signs its answers to logins.
	Controller, Issuer nkeys.KeyPair
	// System sees and closes the connections of a cluster. The embedded server has none.
	System nkeys.KeyPair
	// Admin is a public key.
	Admin string
}

// userSubjects are what any user may publish to. The controller decides the rest, and says why.
var userSubjects = []string{
	"cell.cmd.>", "cell.query.>", session.Prefix + ">", replayPrefix + ">", "cell.replay-next.>", failover.PeerCheck,
	commands.FilesPrefix + ">",
}

func accountOf(number int) string { return fmt.Sprint("USER", number) }

// Accounts gives that part of a server's configuration.
func (k Keys) Accounts() (string, error) { return k.accountsFor(access.MaxUsers) }

func (k Keys) accountsFor(users int) (string, error) {
	names := struct {
		Controller, Issuer, System, Admin string
		Publish                           []string
		Accounts                          []int
	}{Admin: k.Admin, Publish: userSubjects}
	var errs [3]error
	names.Controller, errs[0] = k.Controller.PublicKey()
	names.Issuer, errs[1] = k.Issuer.PublicKey()
	if k.System != nil {
		names.System, errs[2] = k.System.PublicKey()
	}
	for i := range users {
		names.Accounts = append(names.Accounts, i+1)
	}
	var text strings.Builder
	err := template.Must(template.New("accounts").Funcs(template.FuncMap{"account": accountOf}).Parse(accountsTemplate)).Execute(&text, names)
	return text.String(), errors.Join(append(errs[:], err)...)
}

// Users finds the user who has a key.
type Users func(key string) (events.UserAdded, bool)

// Sender gives the user whom NATS authenticated for a message, and false if it did not come from one.
func (b *Bus) Sender(msg *nats.Msg) (events.User, bool) {
	// The exact case matters: a client's own lower-case copy of the header survives.
	values := msg.Header[server.ClientInfoHdr]
	var client struct {
		Account string `json:"acc"`
		Key     string `json:"user"`
	}
	if len(values) != 1 || json.Unmarshal([]byte(values[0]), &client) != nil {
		return events.User{}, false
	}
	user, known := b.userWith(client.Key)
	return user.User, known && client.Account == accountOf(user.Account)
}

func (b *Bus) userWith(key string) (events.UserAdded, bool) {
	if key == b.keys.Admin {
		return events.UserAdded{User: events.User{Name: access.FirstAdmin, Key: key, Role: events.Admin}}, true
	}
	if b.Users == nil {
		return events.UserAdded{}, false
	}
	return b.Users(key)
}

// permit gives a user's login its account and its subjects.
func permit(user events.UserAdded, claims *jwt.UserClaims) {
	claims.Audience = accountOf(user.Account)
	claims.Pub.Allow.Add(userSubjects...)
	if !access.IsConfined(user.User) {
		return
	}
	claims.Sub.Allow.Add(nats.InboxPrefix + ">")
	for _, namespace := range user.Namespaces {
		// What is in no namespace has a token less.
		claims.Sub.Allow.Add(commands.StatePrefix+"*."+namespace+".>", events.LivePrefix+"*."+namespace+".>")
	}
}
