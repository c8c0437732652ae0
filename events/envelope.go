package events

import (
	"bytes"
	"math"
	"slices"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
)

// decodeAsWritten is a shortcut past the decoder for the fields around the events, which
// took a sixth of an audit's time. It reports false for anything that is not laid out as
// Encode does it, or has text beyond plain ASCII there.
func decodeAsWritten(data []byte) (c Commit, ok bool) {
	if len(data) < crcLength {
		return c, false
	}
	head, tail := scanner{rest: data[:len(data)-crcLength]}, scanner{rest: data[len(data)-crcLength:]}
	head.identify(&c)
	c.UID = head.text(`,"uid":`)
	c.Version = head.number(`,"version":`)
	c.Prev = head.number(`,"prev":`)
	moment := head.quoted(`,"time":`)
	c.By = head.text(`,"by":`)
	c.Cause = head.text(`,"cause":`)
	c.Request = head.text(`,"request":`)
	c.CRC = tail.text(`,"crc":`)

	list, reached := bytes.CutPrefix(head.rest, []byte(`,"events":`))
	if !reached || string(tail.rest) != "}" || c.Format != Format || jsonv2.Unmarshal(moment, &c.Time) != nil {
		return c, false
	}
	var stored []storedEvent
	if jsonv2.Unmarshal(list, &stored, decoding) != nil {
		return c, false
	}
	c.Events = listOf(stored)
	return c, true
}

// LeadingKey reads a commit's key where Encode puts it, and nothing else.
func LeadingKey(data []byte) (key Key, found bool) {
	var c Commit
	(&scanner{rest: data}).identify(&c)
	return c.Key(), c.Format == Format && c.Kind != "" && c.Name != ""
}

// A scanner reads fields in a known order. It does not move past one that it cannot read.
type scanner struct{ rest []byte }

func (s *scanner) identify(c *Commit) {
	c.Format = int(min(s.number(`{"v":`), math.MaxInt32))
	c.ID = s.text(`,"id":`)
	c.Kind = Kind(s.text(`,"kind":`))
	c.Namespace = s.text(`,"namespace":`)
	c.Name = s.text(`,"name":`)
}

func (s *scanner) text(name string) string {
	quoted := s.quoted(name)
	if quoted == nil {
		return ""
	}
	return string(quoted[1 : len(quoted)-1])
}

func (s *scanner) quoted(name string) []byte {
	value, found := bytes.CutPrefix(s.rest, []byte(name))
	if !found || len(value) == 0 || value[0] != '"' {
		return nil
	}
	length := slices.IndexFunc(value[1:], func(b byte) bool { return b == '"' || b == '\\' || b < ' ' || b >= utf8.RuneSelf })
	if length < 0 || value[1+length] != '"' {
		return nil
	}
	s.rest = value[length+2:]
	return value[:length+2]
}

func (s *scanner) number(name string) (n uint64) {
	const mostDigits = 19 // More could overflow.
	value, found := bytes.CutPrefix(s.rest, []byte(name))
	end := slices.IndexFunc(value, func(b byte) bool { return b < '0' || b > '9' })
	if !found || end < 1 || end > mostDigits || end > 1 && value[0] == '0' {
		return 0
	}
	for _, digit := range value[:end] {
		n = 10*n + uint64(digit-'0')
	}
	s.rest = value[end:]
	return n
}
