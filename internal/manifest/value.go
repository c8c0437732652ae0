package manifest

import (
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
}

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
	out, _ = jsontext.AppendQuote(out, text) // It mends what is not UTF-8, and only says so.
	return out
}

func null(line int) *value { return &value{kind: nullValue, line: line, text: "null"} }

func boolean(line int, b bool) *value {
	return &value{kind: boolValue, line: line, text: strconv.FormatBool(b)}
}
