package gateway

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/output"
)

const (
	// A pod's reports become commits, so their rate is bounded here, whatever its
	// node does. The agent sends only the newest once it is let through.
	reportBurst, reportEvery = 30, time.Second
	heartbeatBurst           = 30
	// So do changes in what a host says of itself, which take a restart of its agent.
	infoBurst, infoEvery = 10, time.Minute
)

// A peer is what is kept for one node.
type peer struct {
	heartbeats, logins, infos *rate.Limiter
	// stray stands for all the claims that no pod holds, so that those cost no memory.
	stray *tenant
	// tenants is guarded by the mutex of Cells.
	tenants map[events.Claim]*tenant
	// log is the end of the agent's, as it last came. It is guarded by the mutex of Cells.
	log string
	// info is the last that was passed on. Heartbeats are handled one at a time.
	info events.NodeInfo
}

// A tenant is what is kept for one pod on a node, so that none uses up another's allowance.
type tenant struct {
	reports *rate.Limiter
	fetches atomic.Int32
	// writers are guarded by the mutex of Cells.
	writers map[output.Source]*output.Writer
}

func newTenant() *tenant {
	return &tenant{reports: rate.NewLimiter(rate.Every(reportEvery), reportBurst), writers: map[output.Source]*output.Writer{}}
}

// Follow drops what is kept for a node that has gone, and for the pods that have left one.
func (c *Cells) Follow(s node.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.Terminated {
		delete(c.peers, s.Machine.ID)
	} else if p := c.peers[s.Machine.ID]; p != nil {
		holders := s.Holders()
		maps.DeleteFunc(p.tenants, func(claim events.Claim, _ *tenant) bool { return !slices.Contains(holders, claim) })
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
			heartbeats: rate.NewLimiter(rate.Every(min(c.Heartbeat, cmp.Or(s.Heartbeat, c.Heartbeat))/2), heartbeatBurst),
			logins:     rate.NewLimiter(rate.Every(loginEvery), loginBurst),
			infos:      rate.NewLimiter(rate.Every(infoEvery), infoBurst),
			stray:      newTenant(), tenants: map[events.Claim]*tenant{}, info: s.Info,
		}
	}
	return c.peers[name]
}

func (c *Cells) tenantOf(p *peer, claim events.Claim) *tenant {
	if _, held := c.holder(claim); !held {
		return p.stray
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.tenants[claim] == nil {
		p.tenants[claim] = newTenant()
	}
	return p.tenants[claim]
}
