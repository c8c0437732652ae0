// Package rulestest tests an entity's rules directly: given a history, when a command comes,
// then these events are recorded, or it is refused, and these effects are owed.
package rulestest

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Start is the time of every given event.
var Start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// UID is that of every commit.
const UID = "uid"

// A History is a list of events. Each is a commit of its own, and their sequences count from 1.
type History []events.Event

// And gives a longer history.
func (h History) And(more ...events.Event) History { return slices.Concat(h, more) }

// Cases are named after the rules that they test.
type Cases map[string]Case

// A Case tests one rule. Events and effects must be equal to those expected, except
// that a field called Message is compared only if the case sets it.
type Case struct {
	Given History
	// When is a command or an Answer, which comes After the Start. Without it, the case is about what Given owes.
	When  reactor.Message
	After time.Duration
	// Then has the events that are recorded.
	Then History
	// Refused is the code of the refusal, if one is expected, and Because a part of its text.
	Refused  commands.Code
	Because  string
	Withheld bool
	// Owes has the messages and Timers that are owed in the end. It is not checked if it is nil.
	Owes Owed
}

// Owed lists effects. Owed{} says that nothing is owed.
type Owed []reactor.Message

// A Timer is an effect without a message. It gives a command At a time after the Start, and no sooner than its GracePeriod.
type Timer struct {
	At, GracePeriod time.Duration
	Command         reactor.Message
}

// An Answer is the outcome of the owed effect whose ID starts with Effect.
type Answer struct {
	Effect string
	Result reactor.Result
	Err    error
}

// To lets a Timer stand among messages.
func (Timer) To() reactor.Address { return reactor.Address{} }

// To lets an Answer stand in for a command.
func (Answer) To() reactor.Address { return reactor.Address{} }

// Fold gives the state of an entity after a history.
func Fold[S any](rules entity.Rules[S], key events.Key, history History) (state S) {
	for i, event := range history {
		state = rules.Evolve(state, event, commit(key, i+1, Start))
	}
	return state
}

func commit(key events.Key, seq int, at time.Time) events.Commit {
	return events.Commit{Kind: key.Kind, Namespace: key.Namespace, Name: key.Name, UID: UID, Seq: uint64(seq), Time: at}
}

// Run runs each case as a subtest.
func Run[S any](t *testing.T, rules entity.Rules[S], key events.Key, cases Cases) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			state, now := Fold(rules, key, c.Given), Start.Add(c.After)
			var decision entity.Decision
			var err error
			if command := commandOf(t, c.When, rules.Effects(state)); command != nil {
				decision, err = rules.Decide(state, command, now)
			}
			if (err != nil) != (c.Refused != "") || err != nil && (commands.CodeOf(err) != c.Refused || !strings.Contains(err.Error(), c.Because)) {
				t.Fatalf("the refusal is %q (%v), want %q (%s)", commands.CodeOf(err), err, c.Refused, c.Because)
			}
			if err != nil {
				return
			}
			if diff := cmp.Diff(c.Then, History(decision.Events), comparison...); diff != "" {
				t.Errorf("the events differ (-want +got):\n%s", diff)
			}
			if decision.Withhold != c.Withheld {
				t.Errorf("the answer is withheld: %t, want %t", decision.Withhold, c.Withheld)
			}
			for _, event := range decision.Events {
				state = rules.Evolve(state, event, commit(key, len(c.Given)+1, now))
			}
			if diff := cmp.Diff(c.Owes, owedBy(rules.Effects(state)), comparison...); c.Owes != nil && diff != "" {
				t.Errorf("the effects differ (-want +got):\n%s", diff)
			}
		})
	}
}

func commandOf(t testing.TB, when reactor.Message, effects []entity.Effect) reactor.Message {
	answer, isAnswer := when.(Answer)
	if !isAnswer {
		return when
	}
	at := slices.IndexFunc(effects, func(effect entity.Effect) bool { return strings.HasPrefix(effect.ID, answer.Effect) })
	if at < 0 {
		t.Fatalf("the effect %q is not owed", answer.Effect)
	}
	return effects[at].Then(answer.Result, answer.Err)
}

func owedBy(effects []entity.Effect) (owed Owed) {
	for _, effect := range effects {
		message := effect.Message
		if message == nil {
			message = Timer{At: max(effect.NotBefore.Sub(Start), 0), GracePeriod: effect.GracePeriod, Command: effect.Then(nil, nil)}
		}
		owed = append(owed, message)
	}
	return owed
}

var comparison = []cmp.Option{
	cmpopts.EquateEmpty(),
	cmp.Exporter(func(reflect.Type) bool { return true }),
	cmp.FilterPath(func(path cmp.Path) bool {
		want, _ := path.Last().Values()
		return path.Last().String() == ".Message" && want.IsValid() && want.IsZero()
	}, cmp.Ignore()),
}
