package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/cellactor/cellactor/commands"
)

// parseYAML reads every document. It works on the parser's nodes, because they
// alone have the lines, and aliases that are not yet expanded.
func parseYAML(text []byte) values {
	return func(yield func(*value, error) bool) {
		reader, err := newYAMLReader(text)
		if err != nil {
			yield(nil, err)
			return
		}
		for {
			root, err := reader.document()
			if errors.Is(err, io.EOF) || !yield(root, err) || err != nil {
				return
			}
		}
	}
}

func newYAMLReader(text []byte) (*yamlReader, error) {
	if offset := bytes.IndexFunc(text, isForbiddenInYAML); offset >= 0 {
		return nil, refuseLine(lineAt(text, offset), "malformed YAML: a control character is not allowed")
	}
	if commentLines(text) > maxCommentLines {
		return nil, commands.Refuse(commands.TooLarge, "the file has over %d lines with a #; split it", maxCommentLines)
	}
	stream, err := streamOf(text)
	if err != nil {
		return nil, err
	}
	parts := make([]io.Reader, len(stream.parts))
	for i, part := range stream.parts {
		parts[i] = bytes.NewReader(part)
	}
	return &yamlReader{text: text, stream: stream, decoder: yaml.NewDecoder(io.MultiReader(parts...)), anchors: map[*yaml.Node]anchor{}}, nil
}

func commentLines(text []byte) (count int) {
	for line := range bytes.Lines(text) {
		if bytes.IndexByte(line, '#') >= 0 {
			count++
		}
	}
	return count
}

// document gives the next document, or io.EOF.
func (r *yamlReader) document() (*value, error) {
	var document yaml.Node
	switch err := r.decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		return nil, err
	case err != nil:
		return nil, r.syntaxError(err)
	}
	// A value takes at least two bytes of JSON, so a document with more nodes is too large. Refuse it before copying it.
	if countNodes(&document) > MaxBytes/2 {
		return nil, tooManyValues(r.stream.fileLine(document.Content[0].Line))
	}
	return r.value(document.Content[0], 0)
}

func countNodes(node *yaml.Node) int {
	count := 1
	for _, child := range node.Content {
		count += countNodes(child)
	}
	return count
}

// batches gives the items of a long List, which are in the documents that follow it.
func (r *yamlReader) batches(node *yaml.Node) *value {
	count, _ := strconv.Atoi(node.Value) // addList wrote this number.
	return &value{kind: listValue, line: node.Line, unread: func(yield func(*value, error) bool) {
		for range count {
			batch, err := r.document()
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range batch.items {
				if !yield(item, nil) {
					return
				}
			}
		}
	}}
}

func isForbiddenInYAML(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' && r != 0x85
}

var (
	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
)

// noBreakSpace comes with text that was copied from a web page.
const noBreakSpace = "\u00A0"

func (r *yamlReader) syntaxError(err error) error {
	text := r.text
	parts := parserMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // The parser leaves out line 1.
	line, problem := r.stream.fileLine(max(line, 1)), parts[2]
	if name := unknownAnchor.FindStringSubmatch(problem); name != nil {
		line = lineAt(text, max(bytes.Index(text, []byte("*"+name[1])), 0))
	}
	switch {
	case strings.Contains(problem, "exceeded max depth"):
		return tooDeep(line)
	case bytes.Contains(text, []byte("\n\t")) && strings.Contains(problem, "cannot start any token"):
		problem += "; indent with spaces, not tabs"
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		problem += "; remove the Markdown fence (```)"
	case bytes.Contains(text, []byte(noBreakSpace)):
		problem += fmt.Sprintf("; line %d has a no-break space (U+00A0)", lineAt(text, bytes.Index(text, []byte(noBreakSpace))))
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("//")):
		problem += "; a comment starts with #, and JSON has none"
	}
	return refuseLine(line, "malformed YAML: %s", problem)
}

// valueWeight is what a value counts beside its text: an empty one costs
// memory too.
const valueWeight = 32

type yamlReader struct {
	text    []byte
	stream  *stream
	decoder *yaml.Decoder

	anchors map[*yaml.Node]anchor
	// weight is that of all values so far, and repeated the aliases' share.
	weight, repeated int
	// anchored is the weight of the anchors, which the parser keeps to the end of the file.
	anchored int
	// deepest is the greatest depth reached inside the value being read.
	deepest int
}

// An anchor is a finished value that aliases may name.
type anchor struct {
	value          *value
	weight, height int
}

func (r *yamlReader) value(node *yaml.Node, depth int) (*value, error) {
	node.Line = r.stream.fileLine(node.Line)
	switch {
	case depth > maxDepth:
		return nil, tooDeep(node.Line)
	case node.Kind == yaml.AliasNode:
		return r.alias(node, depth)
	case node.Tag == batchesTag:
		return r.batches(node), nil
	}
	weightBefore, deepestBefore, anchoredBefore := r.weight, r.deepest, r.anchored
	r.weight += valueWeight + len(node.Value)
	r.deepest = depth

	var v *value
	var err error
	switch node.Kind {
	case yaml.SequenceNode:
		v, err = r.list(node, depth)
	case yaml.MappingNode:
		v, err = r.mapping(node, depth)
	default:
		v, err = scalar(node)
	}
	if node.Anchor != "" {
		r.anchors[node] = anchor{value: v, weight: r.weight - weightBefore, height: r.deepest - depth}
		r.anchored = anchoredBefore + r.weight - weightBefore // That includes the anchors within it.
	}
	if err == nil && r.anchored > maxAliasWeight {
		err = refuseLine(node.Line, "YAML anchors expand past the limit of %d MiB", maxAliasWeight>>20)
	}
	r.deepest = max(r.deepest, deepestBefore)
	return v, err
}

func (r *yamlReader) alias(node *yaml.Node, depth int) (*value, error) {
	target, finished := r.anchors[node.Alias]
	if !finished {
		return nil, refuseLine(node.Line, "the alias *%s is inside its own anchor", node.Value)
	}
	r.weight += target.weight
	r.repeated += target.weight
	r.deepest = max(r.deepest, depth+target.height)
	switch {
	case r.repeated > maxAliasWeight:
		return nil, refuseLine(node.Line, "YAML aliases expand past the limit of %d MiB", maxAliasWeight>>20)
	case r.deepest > maxDepth:
		return nil, tooDeep(node.Line)
	}
	return target.value, nil
}

func (r *yamlReader) list(node *yaml.Node, depth int) (*value, error) {
	list := &value{kind: listValue, line: node.Line}
	for _, child := range node.Content {
		item, err := r.value(child, depth+1)
		if err != nil {
			return nil, err
		}
		list.items = append(list.items, item)
	}
	return list, nil
}

func (r *yamlReader) mapping(node *yaml.Node, depth int) (*value, error) {
	mapping := &value{kind: mapValue, line: node.Line}
	var merged []*value
	for i := 0; i < len(node.Content); i += 2 {
		key, err := r.value(node.Content[i], depth+1)
		if err != nil {
			return nil, err
		}
		entry, err := r.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		switch isMerge := node.Content[i].Tag == "!!merge"; {
		case key.kind == mapValue:
			return nil, refuseLine(key.line, "a key is a map; is this a template whose {{ }} was not filled in?")
		case key.kind == listValue, key.kind == nullValue:
			return nil, refuseLine(key.line, "expected a key, found %s", key.kind)
		case isMerge && entry.kind == listValue:
			merged = append(merged, entry.items...)
		case isMerge:
			merged = append(merged, entry)
		default:
			mapping.members = append(mapping.members, member{key: key.text, line: key.line, value: entry})
		}
	}
	return mapping, merge(mapping, merged)
}

// merge carries out "<<": the map's own keys win, then the earlier source's.
func merge(into *value, sources []*value) error {
	if len(sources) == 0 {
		return nil
	}
	owners := map[string]int{}
	for _, m := range into.members {
		owners[m.key] = -1
	}
	for i, source := range sources {
		if source.kind != mapValue {
			return refuseLine(into.line, "<< takes maps, found %s", source.kind)
		}
		for _, m := range source.members {
			// A source's own duplicate stays, to be refused by its path.
			if owner, taken := owners[m.key]; !taken || owner == i {
				owners[m.key] = i
				into.members = append(into.members, m)
			}
		}
	}
	return nil
}

// oldBooleans are strings in YAML 1.2, but kubectl reads YAML 1.1.
var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func scalar(node *yaml.Node) (*value, error) {
	if b, old := oldBooleans[node.Value]; old && (node.Style == 0 || node.Tag == "!!bool") {
		return boolean(node.Line, b), nil
	}
	v := &value{kind: stringValue, line: node.Line, text: node.Value}
	switch node.Tag {
	case "!!null":
		return null(node.Line), nil
	case "!!binary":
		if node.Decode(&v.text) != nil {
			return nil, refuseLine(node.Line, "a !!binary value must be base64")
		}
		return v, nil
	case "!!bool":
		v.kind = boolValue
	case "!!int", "!!float":
		v.kind = numberValue
	default:
		return v, nil
	}
	var resolved any
	if node.Decode(&resolved) == nil {
		if text, err := json.Marshal(resolved); err == nil {
			v.text = string(text)
			return v, nil
		}
	}
	return nil, refuseLine(node.Line, "%q is not %s that JSON can hold; put it in quotes", node.Value, v.kind)
}
