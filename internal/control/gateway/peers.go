package gateway

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/output"
)

const (
	// A pod's reports become commits, so their rate is bounded here, whatever its node does. After a
	// refusal the agent sends only its newest report.
	reportBurst, reportEvery = 30, time.Second
	heartbeatBurst           = 30
	// Changes in a host's NodeInfo become commits too. An honest agent changes it only when it restarts.
	infoBurst, infoEvery = 10, time.Minute
)

// A peer is what is kept for one node.
type peer struct {
	heartbeats, logins, infos *rate.Limiter
	// unknownClaims is shared by all the claims that no pod holds, so that they cost no memory.
	unknownClaims *tenant
	// tenants is guarded by the mutex of Cells.
	tenants []*tenant
	// log is the end of the agent's log, from its latest heartbeat. It is guarded by the mutex of Cells.
	log string
	// info is the last NodeInfo that was passed on. It needs no lock, since heartbeats are handled one at a time.
	info events.NodeInfo
}

// A tenant is what is kept for one pod on a node, so that no pod uses up another pod's limits.
type tenant struct {
	claim   events.Claim
	reports *rate.Limiter
	fetches atomic.Int32
	// written is the room that the pod has taken in the file store, since this controller started.
	written atomic.Int64
	// writers are guarded by the mutex of Cells.
	writers map[output.Source]*output.Writer
}

func newTenant(claim events.Claim) *tenant {
	return &tenant{claim: claim, reports: rate.NewLimiter(rate.Every(reportEvery), reportBurst), writers: map[output.Source]*output.Writer{}}
}

// Follow drops what is kept for a node that has gone, and for the pods that have left one.
func (c *Cells) Follow(s node.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.Terminated {
		delete(c.peers, s.Machine.ID)
	} else if p := c.peers[s.Machine.ID]; p != nil {
		holders := s.Holders()
		p.tenants = slices.DeleteFunc(p.tenants, func(t *tenant) bool { return !slices.Contains(holders, t.claim) })
	}
}

func (c *Cells) peerOf(name string) *peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peers == nil {
		c.peers = map[string]*peer{}
	}
	if c.peers[name] == nil {
		s := c.Store.Nodes.Get(events.NodeKey(name)).State
		c.peers[name] = &peer{
			// A node keeps to the interval that it was given, whatever the configuration says now.
			heartbeats:    rate.NewLimiter(rate.Every(min(c.Heartbeat, cmp.Or(s.Heartbeat, c.Heartbeat))/2), heartbeatBurst),
			logins:        rate.NewLimiter(rate.Every(loginEvery), loginBurst),
			infos:         rate.NewLimiter(rate.Every(infoEvery), infoBurst),
			unknownClaims: newTenant(events.Claim{}), info: s.Info,
		}
	}
	return c.peers[name]
}

func (c *Cells) tenantOf(p *peer, claim events.Claim) *tenant {
	if _, held := c.holder(claim); !held {
		return p.unknownClaims
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(p.tenants, func(t *tenant) bool { return t.claim == claim })
	if at < 0 {
		at, p.tenants = len(p.tenants), append(p.tenants, newTenant(claim))
	}
	return p.tenants[at]
}
