package events

import (
	"encoding/json"
	"fmt"
	"reflect"
)

// An Event is a named fact. It is stored as a JSON object whose "type" is the
// name of its Go type.
type Event interface{ event() }

// NothingChanged is the receipt for a command that was accepted, had nothing
// left to do, and must be known if it comes again.
type NothingChanged struct{}

// Unknown is an event whose type this build does not know.
type Unknown struct {
	Type string
	JSON json.RawMessage
}

func (NothingChanged) event() {}
func (Unknown) event()        {}

// TypeOf gives the name under which an event is stored.
func TypeOf(e Event) string {
	if unknown, ok := e.(Unknown); ok {
		return unknown.Type
	}
	return reflect.TypeOf(e).Name()
}

// A List is the events of one commit, in order.
type List []Event

// MarshalJSON writes each event with its type first, where a reader looks.
func (l List) MarshalJSON() ([]byte, error) { return l.appendJSON(nil) }

func (l List) appendJSON(out []byte) ([]byte, error) {
	out = append(out, '[')
	for i, e := range l {
		if i > 0 {
			out = append(out, ',')
		}
		if unknown, ok := e.(Unknown); ok {
			out = append(out, unknown.JSON...)
			continue
		}
		fields, err := json.Marshal(e)
		if err != nil {
			return nil, fmt.Errorf("event %s: %w", TypeOf(e), err)
		}
		out = append(append(append(out, `{"type":"`...), TypeOf(e)...), '"')
		if len(fields) > len("{}") {
			out = append(out, ',')
		}
		out = append(out, fields[1:]...)
	}
	return append(out, ']'), nil
}
