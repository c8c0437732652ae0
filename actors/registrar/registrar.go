// Package registrar makes nodes of the hosts that are expected: those in the
// configuration, and those of the provider's instances whose names match.
package registrar

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/provider"
)

// Config says which hosts to expect.
type Config struct {
	Static []protocol.Declare
	// Discover, if set, matches the names of the provider's instances that are hosts.
	Discover  *regexp.Regexp
	ListEvery time.Duration
	// Complete says that this is the user's configuration, so that what it lacks is withdrawn.
	Complete bool
}

var declareBackoff = backoff.Policy{First: 100 * time.Millisecond, Cap: time.Minute}

type registrar struct {
	env reactor.Env
	Config

	// hosts has each one's declaration, and discovered each instance's host.
	hosts      map[string]events.NodeDeclared
	discovered map[string]string
	// missed are the instances that the last complete listing lacked.
	missed map[string]bool
}

// New makes the registrar.
func New(env reactor.Env, config Config) reactor.Reactor {
	return &registrar{env: env, Config: config, hosts: map[string]events.NodeDeclared{}, discovered: map[string]string{}}
}

func (r *registrar) Start() {
	static := map[string]bool{}
	for _, host := range r.Static {
		static[host.Node] = true
		r.insist(host, 1)
	}
	for _, name := range slices.Sorted(maps.Keys(r.hosts)) {
		source := r.hosts[name].Source
		dropped := source == events.FromConfiguration || source == events.FromDiscovery && r.Discover == nil
		if r.Complete && dropped && !static[name] {
			r.insist(protocol.Withdraw{Node: name, Source: source}, 1)
		}
	}
	if r.Discover != nil {
		r.list()
	}
}

func (r *registrar) Receive(request reactor.Request) {
	node, isNode := request.Message.(protocol.NodeSummary)
	if !isNode {
		request.Reply(nil, fmt.Errorf("the registrar does not take %T", request.Message))
		return
	}
	name := node.Machine.ID
	if node.Machine.IsHost() {
		delete(r.discovered, r.hosts[name].Instance)
		delete(r.hosts, name)
		if node.Live() {
			r.hosts[name] = node.Declared
		}
		if node.Live() && node.Declared.Instance != "" {
			r.discovered[node.Declared.Instance] = name
		}
	}
}

func (r *registrar) insist(command reactor.Message, try int) {
	name := command.To().Name
	r.env.Call(reactor.Call{Message: command}, reactor.Done(func(err error) {
		switch {
		case commands.CodeOf(err) == commands.Conflict:
			r.env.Log().Error("a static node cannot be registered", "node", name, "error", err)
		case err != nil:
			r.env.After(declareBackoff.Delay(try, name), func() { r.insist(command, try+1) })
		}
	}))
}

func (r *registrar) list() {
	known := maps.Clone(r.discovered)
	reactor.Ask(r.env, reactor.Call{}, protocol.Discover{}, func(instances []provider.Instance, err error) {
		r.env.After(r.ListEvery, r.list)
		if err != nil {
			r.env.Log().Warn("the provider's instances could not be listed, so no node is added or removed", "error", err)
			return
		}
		r.review(instances, known)
	})
}

// review never repeats a command: the next listing finds what is still to be done. Only an instance that was
// known when the listing began can be missed, since another controller may have found a newer one meanwhile.
func (r *registrar) review(listing []provider.Instance, known map[string]string) {
	listed, named := map[string]bool{}, map[string]bool{}
	for _, instance := range listing {
		if !r.Discover.MatchString(instance.Name) {
			continue
		}
		listed[instance.ID] = true
		name := cmp.Or(r.discovered[instance.ID], r.nameFor(instance, named))
		named[name] = true
		declared := events.NodeDeclared{
			Source: events.FromDiscovery, Address: instance.Address, Instance: instance.ID, Labels: instance.Labels, Capacity: instance.Capacity,
		}
		if !equality.Semantic.DeepEqual(declared, r.hosts[name]) {
			r.env.Call(reactor.Call{Message: protocol.Declare{Node: name, NodeDeclared: declared}}, reactor.NoReply)
		}
	}
	missed := map[string]bool{}
	for _, id := range slices.Sorted(maps.Keys(r.discovered)) {
		missed[id] = !listed[id] && known[id] != ""
		if missed[id] && r.missed[id] {
			removal := protocol.DeleteNode{Node: r.discovered[id], Instance: id, Message: "two listings lacked its instance, " + id}
			r.env.Call(reactor.Call{Message: removal}, reactor.NoReply)
		}
	}
	r.missed = missed
}

// nameFor takes the instance's name if that can be a node's, and no other source has
// declared it. A host that has joined under it by itself is taken to be the instance.
func (r *registrar) nameFor(instance provider.Instance, taken map[string]bool) string {
	name := strings.ToLower(instance.Name)
	if r.hosts[name].Source != "" || taken[name] || len(validation.IsValidLabelValue(name))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return instance.ID
	}
	return name
}
