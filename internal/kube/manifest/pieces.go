package manifest

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"

	"github.com/cellactor/cellactor/commands"
)

// The YAML parser holds a whole document, at up to 300 bytes for each of its bytes. So a document
// has a limit, and the items of a longer List are handed to the parser as documents of their own.
// They stay in one stream, where an alias still finds the anchor of an earlier item.

// batchBytes is about how much of a long List goes into one document.
const batchBytes = 64 << 10

// batchesTag takes the place of a long List's items, and tags the number of documents that hold
// them. It is random, so that no file has it.
var batchesTag = "!batches-" + rand.Text()

var (
	documentStart = regexp.MustCompile(`^---([ \t\n]|$)`)
	itemsKey      = regexp.MustCompile(`^items:([ \t]+(#.*)?)?\n`)
	itemStart     = regexp.MustCompile(`^ *-([ \t\n]|$)`)
)

// A stream is what the parser reads in place of a file.
type stream struct {
	parts [][]byte
	lines int
	// lineShifts map the stream's lines to the file's, in order: from line from on, subtract by.
	lineShifts []lineShift
}

type lineShift struct{ from, by int }

// add appends text that begins at a line of the file.
func (s *stream) add(text []byte, fileLine int) {
	s.lineShifts = append(s.lineShifts, lineShift{from: s.lines + 1, by: s.lines + 1 - fileLine})
	s.parts = append(s.parts, text)
	s.lines += countLines(text)
}

// fileLine gives the file's line for a line of the stream.
func (s *stream) fileLine(line int) int {
	after, _ := slices.BinarySearchFunc(s.lineShifts, line+1, func(s lineShift, line int) int { return s.from - line })
	if after == 0 {
		return line
	}
	return line - s.lineShifts[after-1].by
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

// streamOf rewrites a file as a stream in which no document is over maxDocumentBytes.
func streamOf(text []byte) (*stream, error) {
	s := &stream{}
	// added is how much of the text the stream has, and start is where the present document begins.
	added, start, line := 0, 0, 1
	for len(text) > maxDocumentBytes && start < len(text) {
		end := start + documentLength(text[start:])
		if end-start > maxDocumentBytes {
			s.add(text[added:start], line)
			line += countLines(text[added:start])
			if err := s.addList(text[start:end], line); err != nil {
				return nil, err
			}
			line += countLines(text[start:end])
			added = end
		}
		start = end
	}
	s.add(text[added:], line)
	return s, nil
}

func documentLength(text []byte) (length int) {
	for line := range bytes.Lines(text) {
		if length > 0 && line[0] == '-' && documentStart.Match(line) {
			break
		}
		length += len(line)
	}
	return length
}

// addList adds a List without its items, and then the items in batches.
func (s *stream) addList(document []byte, line int) error {
	head, rest := cutAtItems(document)
	batches, tail := batchesOf(rest)
	if len(batches) == 0 || len(head)+len(tail) > maxDocumentBytes {
		return longDocument(line)
	}
	s.add(head, line)
	line += countLines(head)
	s.add(fmt.Appendf(nil, "items: %s %d\n", batchesTag, len(batches)), line)
	s.add(withLineEnd(tail), line+1+countLines(rest)-countLines(tail))
	line++
	for _, batch := range batches {
		if len(batch) > maxDocumentBytes {
			return longDocument(line)
		}
		s.add([]byte("---\n"), line)
		s.add(withLineEnd(batch), line)
		line += countLines(batch)
	}
	return nil
}

func withLineEnd(text []byte) []byte {
	if len(text) == 0 || text[len(text)-1] == '\n' {
		return text
	}
	return append(slices.Clip(text), '\n')
}

// cutAtItems gives what comes before and after the line "items:".
func cutAtItems(document []byte) (before, after []byte) {
	offset := 0
	for line := range bytes.Lines(document) {
		if line[0] == 'i' && itemsKey.Match(line) {
			return document[:offset], document[offset+len(line):]
		}
		offset += len(line)
	}
	return document, nil
}

// batchesOf cuts a block sequence between its items, and gives what follows it too.
// An item that is long has a batch to itself.
func batchesOf(text []byte) (batches [][]byte, tail []byte) {
	// indent is that of the items' dashes. The present batch begins at batch, and its last item at item.
	indent, batch, item, offset := -1, 0, 0, 0
	endItem := func() {
		if offset-batch > batchBytes && item > batch {
			batches = append(batches, text[batch:item])
			batch = item
		}
	}
	for line := range bytes.Lines(text) {
		content := bytes.TrimLeft(line, " \t")
		depth := len(line) - len(content)
		if len(content) > 0 && content[0] != '\n' && content[0] != '#' && (indent < 0 || depth <= indent) {
			if !itemStart.Match(line) || indent >= 0 && depth != indent {
				break
			}
			if indent >= 0 {
				endItem()
				item = offset
			}
			indent = depth
		}
		offset += len(line)
	}
	if indent < 0 {
		return nil, text
	}
	endItem()
	return append(batches, text[batch:offset]), text[offset:]
}

func longDocument(line int) error {
	return commands.Refuse(commands.TooLarge,
		`line %d: the object is over the limit of %d MiB; a longer List must be JSON, or have a line "items:" and each item after a "- "`,
		line, maxDocumentBytes>>20)
}
