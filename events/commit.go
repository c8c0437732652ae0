// Package events is the stored format of the log: what can have happened, and
// the commit that carries it.
//
// History is never rewritten. A field may be added to an event; a changed
// meaning needs a new Format and an upcaster.
package events

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
)

// Format is the version of the commits that this build writes and reads.
const Format = 1

// A Commit is one decision of one entity, stored as one message.
type Commit struct {
	// Seq is the commit's place in the log. The log assigns it, so it is
	// absent from the stored message.
	Seq       uint64 `json:"seq,omitempty"`
	Format    int    `json:"v"`
	ID        string `json:"id"`
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	UID       string `json:"uid,omitempty"`
	// Version counts the commits on this subject, from 1.
	Version uint64 `json:"version"`
	// Prev is the Seq of the subject's previous commit, so that a gap shows.
	Prev uint64    `json:"prev"`
	Time time.Time `json:"time"`
	// By is the user that NATS authenticated, or the actor that decided.
	By string `json:"by"`
	// Cause is "seq:N" for the commit behind this one, "request:SUBJECT" for a
	// user's command, or "agent:NODE" for a cell's message.
	Cause string `json:"cause,omitempty"`
	// Request identifies a command that came with a Nats-Msg-Id, so that a
	// repeat is known after a restart too.
	Request string `json:"request,omitempty"`
	Events  List   `json:"events"`
	// CRC is the CRC-32C of the stored bytes before it. Encode sets it.
	CRC string `json:"crc,omitempty"`
}

// A Record is a commit as it is stored. Decode reads it.
type Record struct {
	Key  Key
	Seq  uint64
	Data []byte
}

// Key names the entity that the commit belongs to.
func (c Commit) Key() Key {
	return Key{Kind: c.Kind, Namespace: c.Namespace, Name: c.Name}
}

// Encode gives the bytes that the log stores.
func (c Commit) Encode() ([]byte, error) {
	// The events are appended by hand, since encoding/json would parse the output of List.MarshalJSON again.
	list := c.Events
	c.Seq, c.CRC, c.Events = 0, "", nil
	head, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	body, err := list.appendJSON(append(make([]byte, 0, 1<<10), head[:len(head)-len("[]}")]...))
	return appendCRC(body, body), err
}

const crcLength = len(`,"crc":"01234567"}`)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendCRC(to, body []byte) []byte {
	var sum [4]byte
	binary.BigEndian.PutUint32(sum[:], crc32.Checksum(body, castagnoli))
	return append(hex.AppendEncode(append(to, `,"crc":"`...), sum[:]), `"}`...)
}

// Intact reports whether stored bytes agree with their CRC. That reveals damage and careless edits.
// Only a checkpoint reveals an edit that also corrects the CRC.
func Intact(data []byte) bool {
	end := len(data) - crcLength
	return end > 0 && bytes.Equal(data[end:], appendCRC(make([]byte, 0, crcLength), data[:end]))
}

// Decode reads the message that the log holds at seq. An event type that this
// build does not know comes back as Unknown.
func Decode(seq uint64, data []byte) (Commit, error) {
	var c Commit
	if err := jsonv2.Unmarshal(data, &c); err != nil {
		return Commit{}, fmt.Errorf("commit %d: %w", seq, err)
	}
	if c.Format != Format {
		return Commit{}, fmt.Errorf("commit %d has format %d, and this build reads format %d", seq, c.Format, Format)
	}
	c.Seq = seq
	return c, nil
}
