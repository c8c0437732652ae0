package manifest

import (
	"iter"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// A valueKind is a JSON type, in the words that refusals use.
type valueKind string

const (
	nullValue   valueKind = "nothing"
	boolValue   valueKind = "a boolean"
	numberValue valueKind = "a number"
	stringValue valueKind = "a string"
	listValue   valueKind = "a list"
	mapValue    valueKind = "a map"
)

// A value is parsed JSON or YAML that still has its lines and its duplicate
// keys. Aliases share values, so nobody may change one.
type value struct {
	kind valueKind
	line int
	// text is a string's content, or another scalar as JSON.
	text    string
	items   []*value
	members []member
	// unread stands in for the items of a long List. It can be read once, before the next document is.
	unread values
}

// values are read one at a time, so that each can be dropped before the next. An error ends them.
type values = iter.Seq2[*value, error]

type member struct {
	key   string
	line  int
	value *value
}

// get gives a map's entry, or nil. It may be called on nil.
func (v *value) get(key string) *value {
	if v == nil {
		return nil
	}
	for _, m := range v.members {
		if m.key == key {
			return m.value
		}
	}
	return nil
}

// each gives a list's items, whether or not they have been read yet.
func (v *value) each() values {
	if v.unread != nil {
		return v.unread
	}
	return func(yield func(*value, error) bool) {
		for _, item := range v.items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

func (v *value) isEmpty() bool {
	return v == nil || v.kind == nullValue || v.text == "" && len(v.items) == 0 && len(v.members) == 0
}

func (v *value) textAt(key string) string {
	if entry := v.get(key); !entry.isEmpty() {
		return entry.text
	}
	return ""
}

func (v *value) without(key string) *value {
	rest := *v
	rest.members = slices.DeleteFunc(slices.Clone(v.members), func(m member) bool { return m.key == key })
	return &rest
}

func (v *value) appendJSON(out []byte) []byte {
	switch v.kind {
	case stringValue:
		return appendString(out, v.text)
	case listValue:
		out = append(out, '[')
		for i, item := range v.items {
			if i > 0 {
				out = append(out, ',')
			}
			out = item.appendJSON(out)
		}
		return append(out, ']')
	case mapValue:
		out = append(out, '{')
		for i, m := range v.members {
			if i > 0 {
				out = append(out, ',')
			}
			out = m.value.appendJSON(append(appendString(out, m.key), ':'))
		}
		return append(out, '}')
	default:
		return append(out, v.text...)
	}
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // It replaces invalid UTF-8, and the error only reports that.
	return out
}

func null(line int) *value { return &value{kind: nullValue, line: line, text: "null"} }

func boolean(line int, b bool) *value {
	return &value{kind: boolValue, line: line, text: strconv.FormatBool(b)}
}
