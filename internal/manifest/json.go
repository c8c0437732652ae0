package manifest

import (
	"bytes"
	"errors"
	"io"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/cellactor/cellactor/commands"
)

// lenient leaves repeated names to the check that gives their lines, and mends half a surrogate pair as encoding/json does.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// parseJSON reads one JSON value after another.
func parseJSON(text []byte) ([]*value, error) {
	p := jsonParser{text: text, decoder: jsontext.NewDecoder(bytes.NewBuffer(text), lenient), line: 1}
	var roots []*value
	for len(bytes.TrimSpace(text[p.offset:])) > 0 {
		root, err := p.value(0)
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	return roots, nil
}

type jsonParser struct {
	text    []byte
	decoder *jsontext.Decoder
	// offset and line are where the last token ended.
	offset, line int
}

func (p *jsonParser) token() (jsontext.Token, error) {
	token, err := p.decoder.ReadToken()
	end := int(p.decoder.InputOffset())
	if syntax, is := errors.AsType[*jsontext.SyntacticError](err); is {
		end, err = max(end, int(syntax.ByteOffset)), syntax.Err
	}
	p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
	p.offset = end
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return token, refuseLine(p.line, "malformed JSON: it ends too early")
	case err != nil:
		return token, refuseLine(p.line, "malformed JSON: %v", err)
	}
	return token, nil
}

func (p *jsonParser) value(depth int) (*value, error) {
	if depth > maxDepth {
		return nil, tooDeep(p.line)
	}
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return &value{kind: stringValue, line: p.line, text: token.String()}, nil
	case '0':
		return &value{kind: numberValue, line: p.line, text: token.String()}, nil
	case 't', 'f':
		return boolean(p.line, token.Bool()), nil
	case '[':
		return p.list(depth)
	case '{':
		return p.object(depth)
	default:
		return null(p.line), nil
	}
}

func (p *jsonParser) list(depth int) (*value, error) {
	list := &value{kind: listValue, line: p.line}
	for p.decoder.PeekKind() != ']' {
		item, err := p.value(depth + 1)
		if err != nil {
			return nil, err
		}
		list.items = append(list.items, item)
	}
	_, err := p.token()
	return list, err
}

func (p *jsonParser) object(depth int) (*value, error) {
	object := &value{kind: mapValue, line: p.line}
	for p.decoder.PeekKind() != '}' {
		key, err := p.value(depth + 1)
		if err != nil {
			return nil, err
		}
		entry, err := p.value(depth + 1)
		if err != nil {
			return nil, err
		}
		object.members = append(object.members, member{key: key.text, line: key.line, value: entry})
	}
	_, err := p.token()
	return object, err
}

func tooDeep(line int) *commands.Error {
	return refuseLine(line, "nesting is deeper than the limit of %d levels", maxDepth)
}
