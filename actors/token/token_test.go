package token

import (
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

func TestATokenLetsOneHostInWhileItIsGood(t *testing.T) {
	issuedAt := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	type story = []reactor.Message
	issue, forB := protocol.IssueToken{TTL: time.Minute}, protocol.IssueToken{TTL: time.Minute, Node: "b"}
	a, b := protocol.UseToken{Node: "a", Key: "key-a"}, protocol.UseToken{Node: "b", Key: "key-b"}
	for name, c := range map[string]struct {
		before  story
		after   time.Duration
		use     protocol.UseToken
		spends  bool
		refusal string
	}{
		"a fresh one":               {before: story{issue}, use: a, spends: true},
		"at its last moment":        {before: story{issue}, after: time.Minute, use: a, spends: true},
		"by the node that it names": {before: story{forB}, use: b, spends: true},
		"a repeat":                  {before: story{issue, a}, use: a},
		"a repeat after it expired": {before: story{issue, a}, after: time.Hour, use: a},
		"after a restore":           {before: story{issue}, use: protocol.UseToken{Node: "a", Key: "key-a", RestoredSeq: 1}, refusal: "is void"},
		"a repeat after a restore":  {before: story{issue, a}, use: protocol.UseToken{Node: "a", Key: "key-a", RestoredSeq: 1}},
		"an unknown one":            {use: a, refusal: "is not one that this controller has made"},
		"an expired one":            {before: story{issue}, after: time.Minute + 1, use: a, refusal: "expired at 2030-01-01T00:01:00Z"},
		"by a second node":          {before: story{issue, a}, use: b, refusal: "has been used already, by the node a"},
		"by a second key": {
			before: story{issue, a}, use: protocol.UseToken{Node: "a", Key: "key-b"}, refusal: "has been used already",
		},
		"by a node that it lacks":    {before: story{forB}, use: a, refusal: "is for the node b, not a"},
		"issued again after its use": {before: story{issue, a, issue}, use: b, refusal: "has been used already"},
		"issued again for longer": {
			before: story{issue, protocol.IssueToken{TTL: time.Hour}}, after: 2 * time.Minute, use: a, refusal: "expired",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var rules Rules
			var s State
			for _, command := range c.before {
				decision, err := rules.Decide(s, command, issuedAt)
				if err != nil {
					t.Fatal(err)
				}
				for _, event := range decision.Events {
					s = rules.Evolve(s, event, events.Commit{})
				}
			}
			decision, err := rules.Decide(s, c.use, issuedAt.Add(c.after))
			switch {
			case c.refusal == "" && err != nil:
				t.Errorf("refused: %v", err)
			case c.refusal != "" && (commands.CodeOf(err) != commands.Forbidden || !strings.Contains(err.Error(), c.refusal)):
				t.Errorf("got %v, want a refusal with %q", err, c.refusal)
			case c.spends != (len(decision.Events) > 0):
				t.Errorf("recorded %v", decision.Events)
			}
		})
	}
}
