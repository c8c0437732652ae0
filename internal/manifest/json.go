package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/cellactor/cellactor/commands"
)

// parseJSON reads one JSON value after another.
func parseJSON(text []byte) ([]*value, error) {
	p := jsonParser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	p.decoder.UseNumber()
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
	decoder *json.Decoder
	// offset and line are where the last token ended.
	offset, line int
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	end := int(p.decoder.InputOffset())
	p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
	p.offset = end
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, refuseLine(p.line, "malformed JSON: it ends too early")
	case err != nil:
		return nil, refuseLine(p.line, "malformed JSON: %v", err)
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
	switch token := token.(type) {
	case string:
		return &value{kind: stringValue, line: p.line, text: token}, nil
	case json.Number:
		return &value{kind: numberValue, line: p.line, text: token.String()}, nil
	case bool:
		return boolean(p.line, token), nil
	case json.Delim:
		if token == '[' {
			return p.list(depth)
		}
		return p.object(depth)
	default:
		return null(p.line), nil
	}
}

func (p *jsonParser) list(depth int) (*value, error) {
	list := &value{kind: listValue, line: p.line}
	for p.decoder.More() {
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
	for p.decoder.More() {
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
