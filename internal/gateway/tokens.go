package gateway

import (
	"cmp"
	"crypto/rand"
	"strings"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/wire"
)

const defaultTokenTTL, maxTokenTTL = 15 * time.Minute, 24 * time.Hour

// An Inviter writes the token with an ID, for a URL that may be empty, and says
// what may keep a host from using it.
type Inviter func(id, url string) (token string, warnings []string)

// createToken keeps the secret from the actors: only the ID goes to them, and to the log.
func (u *Users) createToken(c command) (pending, error) {
	wish, err := readTokenWish(c.body)
	if err != nil {
		return nil, err
	}
	// A repeated request comes to the same token, which remembers its first answer.
	id := cmp.Or(c.origin.Request, strings.ToLower(rand.Text()))
	issued := u.ask(c, protocol.IssueToken{ID: id, TTL: cmp.Or(wish.TTL.Duration, defaultTokenTTL), Node: wish.Node})
	return func() commands.Reply {
		reply := issued()
		if reply.OK {
			reply.Token, reply.Warnings = u.Invite(id, wish.URL)
		}
		if c.origin.DryRun {
			reply.Name, reply.Token = "", ""
		}
		return reply
	}, nil
}

func readTokenWish(body []byte) (wish commands.Token, err error) {
	if err := manifest.Document(body, &wish); err != nil {
		return wish, err
	}
	if ttl := wish.TTL.Duration; ttl < 0 || ttl > maxTokenTTL {
		return wish, commands.RefuseField("ttl", "must be above 0, and at most 24h")
	}
	if err := wire.CheckHostName(wish.Node); err != nil && wish.Node != "" {
		return wish, commands.RefuseField("node", "%v", err)
	}
	if wish.URL != "" {
		if wish.URL, err = wire.ControllerURL(wish.URL); err != nil {
			return wish, commands.RefuseField("url", "%v", err)
		}
	}
	return wish, nil
}
