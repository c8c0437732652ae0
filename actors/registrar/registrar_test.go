package registrar

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
	"github.com/cellactor/cellactor/internal/provider"
)

// A round is one listing, and the commands that it should lead to.
type round struct {
	listed []provider.Instance
	// fails is for the listing, and lost for the commands.
	fails, lost bool
	want        []string
}

func TestDiscoveredNodesFollowTheListings(t *testing.T) {
	type all = []provider.Instance
	box := provider.Instance{ID: "i-1", Name: "gpu-a", Address: "10.0.0.1"}
	but := func(id, name, address string) provider.Instance {
		return provider.Instance{ID: id, Name: name, Address: address}
	}
	added, removal := round{listed: all{box}, want: []string{"declare gpu-a as i-1 at 10.0.0.1"}}, []string{"delete gpu-a as i-1"}
	known := []protocol.NodeSummary{
		{Machine: protocol.Host("gpu-a"), Declared: events.NodeDeclared{Source: events.FromDiscovery, Instance: "i-1", Address: "10.0.0.1"}},
	}
	static := []protocol.NodeSummary{{Machine: protocol.Host("gpu-a"), Declared: events.NodeDeclared{Source: events.FromConfiguration}}}
	for name, c := range map[string]struct {
		atStart []protocol.NodeSummary
		rounds  []round
	}{
		"added once":                       {nil, []round{added, {listed: all{box}}}},
		"a name that does not match":       {nil, []round{{listed: all{but("i-2", "web", "")}}}},
		"removed after two listings":       {nil, []round{added, {}, {want: removal}, {}, added}},
		"two that are not in a row":        {nil, []round{added, {}, {listed: all{box}}, {}}},
		"failed listings remove nothing":   {nil, []round{added, {fails: true}, {fails: true}, {}, {fails: true}, {want: removal}}},
		"a lost declaration is sent again": {nil, []round{{listed: all{box}, lost: true, want: added.want}, added}},
		"a lost removal is sent again":     {nil, []round{added, {}, {lost: true, want: removal}, {want: removal}}},
		"known after a restart":            {known, []round{{listed: all{box}}}},
		"gone during a restart":            {known, []round{{}, {want: removal}}},
		"a new address": {
			known, []round{{listed: all{but("i-1", "gpu-a", "10.0.0.2")}, want: []string{"declare gpu-a as i-1 at 10.0.0.2"}}},
		},
		"renamed, and still matching": {known, []round{{listed: all{but("i-1", "gpu-b", "10.0.0.1")}}}},
		"renamed out of the pattern": {
			known, []round{{listed: all{but("i-1", "web", "")}}, {listed: all{but("i-1", "web", "")}, want: removal}},
		},
		"a static node is never removed":   {static, []round{{}, {}, {}}},
		"the name of a static node":        {static, []round{{listed: all{box}, want: []string{"declare i-1 as i-1 at 10.0.0.1"}}}},
		"a host that has joined by itself": {[]protocol.NodeSummary{{Machine: protocol.Host("gpu-a")}}, []round{added}},
		"names that need care": {nil, []round{{
			listed: all{
				but("i-1", "gpu-A", "::1"), but("i-2", "gpu-a", "::2"),
				but("i-3", "gpu-my box", "::3"), but("i-4", "gpu-"+strings.Repeat("x", 60), "::4"),
			},
			want: []string{"declare gpu-a as i-1 at ::1", "declare i-2 as i-2 at ::2", "declare i-3 as i-3 at ::3", "declare i-4 as i-4 at ::4"},
		}}},
	} {
		t.Run(name, func(t *testing.T) {
			var env reactortest.Env
			r := New(&env, Config{Discover: regexp.MustCompile("^gpu-"), ListEvery: time.Minute})
			for _, node := range c.atStart {
				reactortest.Tell(r, node)
			}
			r.Start()
			for i, round := range c.rounds {
				asked := env.Take()
				if len(asked) != 1 || asked[0].Message != (protocol.Discover{}) {
					t.Fatalf("round %d begins with %v", i, asked)
				}
				if round.fails {
					asked[0].Reply(nil, errors.New("throttled"))
				} else {
					asked[0].Reply(round.listed, nil)
				}
				var got []string
				for _, sent := range env.Take() {
					node := protocol.NodeSummary{Machine: protocol.Host(sent.Message.To().Name)}
					switch m := sent.Message.(type) {
					case protocol.Declare:
						got, node.Declared = append(got, fmt.Sprintf("declare %s as %s at %s", m.Node, m.Instance, m.Address)), m.NodeDeclared
					case protocol.DeleteNode:
						got, node.Terminated = append(got, fmt.Sprintf("delete %s as %s", m.Node, m.Instance)), true
					default:
						t.Fatalf("round %d sends %#v", i, m)
					}
					if !round.lost {
						reactortest.Tell(r, node)
					}
				}
				if diff := cmp.Diff(round.want, got); diff != "" {
					t.Errorf("round %d: %s", i, diff)
				}
				env.Advance(time.Minute)
			}
		})
	}
}

func TestAListingSaysNothingOfAnInstanceThatIsNewerThanIt(t *testing.T) {
	var env reactortest.Env
	r := New(&env, Config{Discover: regexp.MustCompile("^gpu-"), ListEvery: time.Minute})
	r.Start()
	// Another controller finds the instance while the first listing is on its way.
	declared := events.NodeDeclared{Source: events.FromDiscovery, Instance: "i-1"}
	reactortest.Tell(r, protocol.NodeSummary{Machine: protocol.Host("gpu-a"), Declared: declared})
	for listing, removals := range []int{0, 0, 1} {
		env.Take()[0].Reply([]provider.Instance{}, nil)
		if sent := env.Take(); len(sent) != removals {
			t.Fatalf("listing %d leads to %v", listing, sent)
		}
		env.Advance(time.Minute)
	}
}

func TestAStaticNodeIsDeclaredUntilThatIsSettled(t *testing.T) {
	away, leaving := errors.New("the log is away"), commands.Refuse(commands.Unavailable, "its pods are still leaving")
	for name, answers := range map[string][]error{
		"accepted":           {nil},
		"accepted at last":   {away, leaving, away, nil},
		"the name of a cell": {away, commands.Refuse(commands.Conflict, "it is a cell")},
	} {
		t.Run(name, func(t *testing.T) {
			var env reactortest.Env
			host := protocol.Declaration(commands.Host{Name: "box"}, events.FromConfiguration)
			New(&env, Config{Static: []protocol.Declare{host}}).Start()
			for try, answer := range answers {
				sent := env.Take()
				if len(sent) != 1 || !cmp.Equal(sent[0].Message, host) {
					t.Fatalf("try %d sends %v", try, sent)
				}
				sent[0].Reply(nil, answer)
				env.Advance(0)
				if len(env.Take()) > 0 {
					t.Fatalf("try %d is followed by no pause", try)
				}
				env.Advance(time.Hour)
			}
			if sent := env.Take(); len(sent) > 0 {
				t.Errorf("it goes on with %v", sent)
			}
		})
	}
}

func TestWhatTheConfigurationNoLongerHasIsWithdrawn(t *testing.T) {
	kept := []protocol.Declare{protocol.Declaration(commands.Host{Name: "kept"}, events.FromConfiguration)}
	for name, c := range map[string]struct {
		config Config
		want   []string
	}{
		"with discovery":    {Config{Static: kept, Discover: regexp.MustCompile("."), Complete: true}, []string{"dropped"}},
		"without discovery": {Config{Static: kept, Complete: true}, []string{"dropped", "found"}},
		"only for a down":   {},
	} {
		var env reactortest.Env
		r := New(&env, c.config)
		for host, source := range map[string]events.Source{
			"kept": events.FromConfiguration, "dropped": events.FromConfiguration,
			"found": events.FromDiscovery, "registered": events.FromCommand, "joined": "",
		} {
			reactortest.Tell(r, protocol.NodeSummary{Machine: protocol.Host(host), Declared: events.NodeDeclared{Source: source}})
		}
		r.Start()
		var got []string
		for _, sent := range env.Take() {
			if m, is := sent.Message.(protocol.Withdraw); is {
				got = append(got, m.Node)
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
