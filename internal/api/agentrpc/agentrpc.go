// Package agentrpc carries messages between the controller and the agents, as JSON
// requests over NATS. A cell's key reaches only the subjects that name its node.
package agentrpc

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/manifest/quantity"
)

// A Direction is a token of the subject cell.agent.NODE.DIRECTION.VERB.
type Direction string

// The directions, as the agent sees them.
const (
	ToAgent   Direction = "to"
	FromAgent Direction = "from"
)

// Subject takes a wildcard for the node or the verb too.
func Subject(node string, direction Direction, verb string) string {
	return "cell.agent." + events.Token(node) + "." + string(direction) + "." + verb
}

// Inbox is the prefix of the only subjects on which a node gets replies.
func Inbox(node string) string { return "_CELL." + events.Token(node) }

// Shared takes the place of the node's name on a connection that many fake cells share. It is not a
// valid name, so no real cell can use its subjects.
const (
	Shared      = "SHARED"
	SharedInbox = "_CELL." + Shared
)

// MaxAddresses is the most that a host may say it has.
const MaxAddresses = 64

// Output is a chunk on its way to the store.
type Output struct {
	Claim events.Claim `json:"claim"`
	Chunk output.Chunk `json:"chunk"`
}

// To implements reactor.Message.
func (Output) To() reactor.Address { return reactor.Address{Kind: "output"} }

// Fetch asks for a Secret or ConfigMap in the claim's namespace. The answer is held back until the
// revision differs from Known, for FetchHeldFor at most.
type Fetch struct {
	Claim events.Claim `json:"claim"`
	Kind  events.Kind  `json:"kind"`
	Name  string       `json:"name"`
	Known uint64       `json:"known"`
}

// FetchHeldFor bounds how long a Fetch goes unanswered.
const FetchHeldFor = 30 * time.Second

// To implements reactor.Message.
func (m Fetch) To() reactor.Address {
	return reactor.Address{Kind: m.Kind, Namespace: m.Claim.Namespace, Name: m.Name}
}

var verbs = map[Direction]map[string]reactor.Message{
	ToAgent: {
		"prepare": protocol.Prepare{}, "start": protocol.Start{}, "stop": protocol.Stop{},
		"scrub": protocol.Scrub{}, "inspect": protocol.Inspect{}, "pull": protocol.Pull{},
		"update": protocol.Update{}, "session": OpenSession{}, "measure": Measure{}, "measure-node": MeasureNode{},
		"account": protocol.AskSlotReport{}, "session-end": protocol.AwaitSessionEnd{},
	},
	FromAgent: {
		"heartbeat": protocol.Heartbeat{}, "report": protocol.Report{}, "output": Output{}, "fetch": Fetch{}, "pulse": protocol.Pulse{},
	},
}

// Verbs lists the last tokens of the subjects in a direction.
func Verbs(direction Direction) []string { return slices.Sorted(maps.Keys(verbs[direction])) }

type response struct {
	protocol.AgentAnswer
	Values     workload.Values     `json:"values,omitzero"`
	Usage      []workload.Usage    `json:"usage,omitempty"`
	SlotReport protocol.SlotReport `json:"account,omitempty"`
	SessionEnd events.SessionEnd   `json:"sessionEnd,omitzero"`
	Error      *fault.Error        `json:"error,omitempty"`
}

// Request sends a message to or from a node, and waits for the answer.
func Request(
	ctx context.Context, conn *nats.Conn, node string, direction Direction, message reactor.Message,
) (protocol.AgentAnswer, error) {
	r, err := request(ctx, conn, node, direction, message)
	r.Lost = Clip(r.Lost)
	return r.AgentAnswer, err
}

// RequestValues is Request for a Fetch.
func RequestValues(ctx context.Context, conn *nats.Conn, fetch Fetch) (workload.Values, error) {
	r, err := request(ctx, conn, fetch.Claim.Node, FromAgent, fetch)
	return r.Values, err
}

func request(ctx context.Context, conn *nats.Conn, node string, direction Direction, message reactor.Message) (response, error) {
	var subject string
	for verb, example := range verbs[direction] {
		if reflect.TypeOf(example) == reflect.TypeOf(message) {
			subject = Subject(node, direction, verb)
		}
	}
	body, err := json.Marshal(message)
	if err != nil || subject == "" {
		return response{}, fault.New(fault.Permanent, "%T cannot be sent %s an agent: %v", message, direction, err)
	}
	reply, err := conn.RequestWithContext(ctx, subject, body)
	if err != nil {
		return response{}, fault.New(fault.Unreachable, "%s: %v", subject, err)
	}
	var r response
	if err := jsonv2.Unmarshal(reply.Data, &r, decoding); err != nil {
		return response{}, fault.New(fault.Cell, "%s: the answer cannot be read: %v", subject, err)
	}
	if r.Error != nil {
		return r, fault.New(r.Error.Class, "%s", Clip(r.Error.Message))
	}
	return r, nil
}

// Clip bounds text from a cell that may reach the log.
func Clip(text string) string {
	const limit = 2 << 10
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// NodeOf gives the node that a subject names.
func NodeOf(subject string) string {
	return strings.ReplaceAll(strings.Split(subject, ".")[2], "_", ".")
}

// decoding follows encoding/json's rules, but skips its first pass, which only validates the text.
var decoding = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// distrustful is for what agents send. It bounds each quantity before parsing it, since a huge exponent would take minutes.
var distrustful = jsonv2.JoinOptions(decoding, jsonv2.WithUnmarshalers(jsonv2.UnmarshalFunc(
	func(text []byte, into *resource.Quantity) (err error) {
		*into, err = quantity.Parse(strings.Trim(string(text), `"`))
		return err
	})))

// Decode reads a request that came on a Subject.
func Decode(msg *nats.Msg) (reactor.Message, error) {
	tokens := strings.Split(msg.Subject, ".")
	example, known := verbs[Direction(tokens[3])][tokens[4]]
	if !known {
		return nil, fault.New(fault.Cell, "this build does not know %s", msg.Subject)
	}
	value := reflect.New(reflect.TypeOf(example))
	options := distrustful
	if Direction(tokens[3]) == ToAgent {
		options = decoding
	}
	if err := jsonv2.Unmarshal(msg.Data, value.Interface(), options); err != nil {
		return nil, fmt.Errorf("%s: %w", msg.Subject, err)
	}
	return value.Elem().Interface().(reactor.Message), nil
}

// DecodeReport reads a report that came from a cell in some other way.
func DecodeReport(body []byte) (report protocol.Report, err error) {
	err = jsonv2.Unmarshal(body, &report, distrustful)
	return report, err
}

// Replier answers a request. A lost answer only makes the asker ask again.
func Replier(msg *nats.Msg) reactor.Reply {
	return func(result reactor.Result, err error) {
		var r response
		r.AgentAnswer, _ = result.(protocol.AgentAnswer)
		r.Usage, _ = result.([]workload.Usage)
		r.Values, _ = result.(workload.Values)
		r.SlotReport, _ = result.(protocol.SlotReport)
		r.SessionEnd, _ = result.(events.SessionEnd)
		if err != nil {
			r.Error = &fault.Error{Class: fault.ClassOf(err), Message: err.Error()}
		}
		if body, err := json.Marshal(r); err == nil {
			_ = msg.Respond(body)
		}
	}
}
