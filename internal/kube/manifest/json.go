package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/cellactor/cellactor/commands"
)

// lenient accepts repeated names, which a later check refuses with their lines, and replaces half a
// surrogate pair as encoding/json does.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// parseJSON reads one JSON value after another.
func parseJSON(text []byte) values {
	return func(yield func(*value, error) bool) {
		p := newJSONParser(text, 1)
		for len(bytes.TrimSpace(text[p.offset:])) > 0 {
			root, err := p.whole(0)
			if !yield(root, err) || err != nil {
				return
			}
		}
	}
}

type jsonParser struct {
	text    []byte
	decoder *jsontext.Decoder
	// offset and line are where the last token ended.
	offset, line int
	// size is roughly the size of the present object so far, without blanks, and began is its first line.
	size, began int
}

func newJSONParser(text []byte, line int) *jsonParser {
	return &jsonParser{text: text, decoder: jsontext.NewDecoder(bytes.NewBuffer(text), lenient), line: line}
}

// whole reads a value that may take up to maxDocumentBytes by itself.
func (p *jsonParser) whole(depth int) (*value, error) {
	p.size, p.began = 0, 0
	return p.value(depth)
}

// putOffItems skips the items of what may be a long List, to be read later, since the kind can come after them.
func (p *jsonParser) putOffItems() (*value, error) {
	if _, err := p.token(); err != nil {
		return nil, err
	}
	start, line := p.offset-len("["), p.line
	for depth := p.decoder.StackDepth(); p.decoder.StackDepth() >= depth; {
		if _, err := p.token(); err != nil {
			return nil, err
		}
	}
	items := newJSONParser(p.text[start:p.offset], line)
	return &value{kind: listValue, line: line, unread: items.items}, nil
}

func (p *jsonParser) items(yield func(*value, error) bool) {
	_, _ = p.token() // The list has been read before.
	for p.decoder.PeekKind() != ']' {
		item, err := p.whole(2)
		if !yield(item, err) || err != nil {
			return
		}
	}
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
	text := token.String()
	p.began = cmp.Or(p.began, p.line)
	p.size += max(len(text), 1) + len(",")
	if p.size > maxDocumentBytes {
		return nil, tooManyValues(p.began)
	}
	switch token.Kind() {
	case '"':
		return &value{kind: stringValue, line: p.line, text: text}, nil
	case '0':
		return &value{kind: numberValue, line: p.line, text: text}, nil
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
		var entry *value
		if depth == 0 && key.text == "items" && len(p.text) > maxDocumentBytes && p.decoder.PeekKind() == '[' {
			entry, err = p.putOffItems()
		} else {
			entry, err = p.value(depth + 1)
		}
		if err != nil {
			return nil, err
		}
		object.members = append(object.members, member{key: key.text, line: key.line, value: entry})
	}
	_, err := p.token()
	return object, err
}

func tooManyValues(line int) error {
	return commands.Refuse(commands.TooLarge, "line %d: as JSON, the object is over the limit of %d KiB", line, MaxBytes>>10)
}

func tooDeep(line int) *commands.Error {
	return refuseLine(line, "nesting is deeper than the limit of %d levels", maxDepth)
}
