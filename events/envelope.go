package events

import (
	"bytes"
	"strconv"
	"strings"
	"time"
)

// A general decoder spends over a third of a replay on the fields around the events.
// Encode always writes them in one order, and nearly always in plain ASCII.

// cutEnvelope gives a commit without its events, and those as JSON. It reports false for
// anything but that usual form, which is then for the general decoder to read or refuse.
func cutEnvelope(data []byte) (c Commit, events []byte, usual bool) {
	head, rest, _ := bytes.Cut(data, []byte(`,"events":`))
	if len(rest) <= crcLength || bytes.ContainsFunc(head, needsDecoding) {
		return c, nil, false
	}
	events, tail := rest[:len(rest)-crcLength], rest[len(rest)-crcLength:]
	f := fields{rest: string(head) + string(tail)}
	c = Commit{
		Format: int(f.number(`{"v":`)), ID: f.text(`,"id":"`), Kind: Kind(f.text(`,"kind":"`)), Namespace: f.text(`,"namespace":"`),
		Name: f.text(`,"name":"`), UID: f.text(`,"uid":"`), Version: f.number(`,"version":`), Prev: f.number(`,"prev":`),
	}
	var err error
	c.Time, err = time.Parse(time.RFC3339, f.text(`,"time":"`))
	c.By, c.Cause, c.Request, c.CRC = f.text(`,"by":"`), f.text(`,"cause":"`), f.text(`,"request":"`), f.text(`,"crc":"`)
	return c, events, err == nil && f.rest == "}" && Intact(data)
}

func needsDecoding(r rune) bool { return r < ' ' || r > '~' || r == '\\' }

// fields are taken from the front. One that is not next stays, and so spoils the end.
type fields struct{ rest string }

func (f *fields) text(opening string) (value string) {
	if rest, next := strings.CutPrefix(f.rest, opening); next {
		value, f.rest, _ = strings.Cut(rest, `"`)
	}
	return value
}

func (f *fields) number(opening string) uint64 {
	rest, next := strings.CutPrefix(f.rest, opening)
	digits, _, _ := strings.Cut(rest, ",")
	n, err := strconv.ParseUint(digits, 10, 63)
	if next && err == nil {
		f.rest = rest[len(digits):]
	}
	return n
}
