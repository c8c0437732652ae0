package gateway

import (
	"cmp"
	"crypto/rand"
	"strings"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

const defaultTokenTTL, maxTokenTTL = 15 * time.Minute, 24 * time.Hour

// A TokenMaker makes the join token with an ID. The URL may be empty. The warnings say what may keep a host from using the token.
type TokenMaker func(id, url string) (token string, warnings []string)

// createToken keeps the secret from the actors: only the ID goes to them, and to the log.
func (u *Users) createToken(c command, request commands.Token) (_ pending, err error) {
	if ttl := request.TTL.Duration; ttl < 0 || ttl > maxTokenTTL {
		return nil, commands.RefuseField("ttl", "must be above 0, and at most 24h")
	}
	if err := agentrpc.CheckHostName(request.Node); err != nil && request.Node != "" {
		return nil, commands.RefuseField("node", "%v", err)
	}
	if request.URL != "" {
		if request.URL, err = agentrpc.ControllerURL(request.URL); err != nil {
			return nil, commands.RefuseField("url", "%v", err)
		}
	}
	// A repeated request comes to the same token, which remembers its first answer.
	id := cmp.Or(c.origin.Request, strings.ToLower(rand.Text()))
	issued := u.ask(c, protocol.IssueToken{ID: id, TTL: cmp.Or(request.TTL.Duration, defaultTokenTTL), Node: request.Node})
	return func() commands.Reply {
		reply := issued()
		if reply.OK {
			reply.Token, reply.Warnings = u.MakeToken(id, request.URL)
		}
		if c.origin.DryRun {
			reply.Name, reply.Token = "", ""
		}
		return reply
	}, nil
}
