// Package session carries exec, attach, port-forward and copies over NATS requests.
//
// The user's side asks, and the cell only ever answers: a read brings what a
// process has written, and a write is acknowledged once there is room for it. So
// each direction has one message in flight, a slow end holds up only its own
// process, and a cell needs no right to publish. Reads and writes are numbered,
// which makes every request safe to repeat.
package session

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"iter"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// Prefix starts the subjects cell.exec.NAMESPACE.NAME.VERB.
const Prefix = "cell.exec."

// The verbs: Open takes a Spec and gives a commands.Reply, and IO a Request and
// gives a Response.
const (
	VerbOpen = "open"
	VerbIO   = "io"
)

// Subject is where a pod's sessions are served.
func Subject(namespace, name, verb string) string {
	return Prefix + namespace + "." + events.Token(name) + "." + verb
}

// PublicID gives the ID that a session has in the log. Its secret ID, which is enough to use it, cannot be found from that.
func PublicID(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:8])
}

const (
	// MaxData bounds the bytes that one request or response carries.
	MaxData = 256 << 10
	// HeldFor bounds how long a cell holds a request back.
	HeldFor = 3 * time.Second
	// IdleLimit ends a session whose user has gone without a word.
	IdleLimit = time.Minute
)

// A Spec is what a session is for.
type Spec struct {
	// UID, if set, must be the pod's.
	UID       string              `json:"uid,omitempty"`
	Kind      events.SessionKind  `json:"kind"`
	Container string              `json:"container,omitempty"`
	Command   []string            `json:"command,omitempty"`
	Stdin     bool                `json:"stdin,omitempty"`
	TTY       bool                `json:"tty,omitempty"`
	Size      commands.WindowSize `json:"size,omitzero"`
	Ports     []int32             `json:"ports,omitempty"`
	// WholeInput has an attach kill a container with stdinOnce if the session ends before the input has.
	// Otherwise that closes the container's input, as on a kubelet. An exec is always killed.
	WholeInput bool `json:"wholeInput,omitempty"`
	// Path is where a copy reads or writes in the container. A relative one starts at the working directory.
	Path string `json:"path,omitempty"`
	// Env, Workdir and TimeoutSeconds are for an exec.
	Env            map[string]string `json:"env,omitempty"`
	Workdir        string            `json:"workdir,omitempty"`
	TimeoutSeconds int32             `json:"timeoutSeconds,omitempty"`
}

// ErrTimedOut is what the frame TimedOut says.
var ErrTimedOut = errors.New("the command ran past its timeout, and was killed")

// An Op is what a Request asks for.
type Op string

// The operations. Nothing runs before a stream's Start.
const (
	// Start begins a stream: the one process of an exec or an attach, or one
	// connection of a port-forward. Streams start in the order of their numbers.
	Start      Op = "start"
	Read       Op = "read"
	Write      Op = "write"
	CloseWrite Op = "close-write"
	Resize     Op = "resize"
	// Abort ends a stream.
	Abort Op = "abort"
	// Keep shows that the user is still there, and Close that they have gone.
	Keep  Op = "keep"
	Close Op = "close"
)

// A Request is a line of JSON, followed by Data as it is.
type Request struct {
	Session string `json:"session"`
	Op      Op     `json:"op"`
	// Stream and Seq count from 1. Reads have one Seq, and writes another.
	Stream uint64              `json:"stream,omitempty"`
	Seq    uint64              `json:"seq,omitempty"`
	Port   int32               `json:"port,omitempty"`
	Size   commands.WindowSize `json:"size,omitzero"`
	Data   []byte              `json:"-"`
}

// Encode gives the request's bytes.
func (r Request) Encode() []byte {
	head, _ := json.Marshal(r) // Strings and numbers cannot fail.
	return append(append(head, '\n'), r.Data...)
}

// DecodeRequest undoes Encode.
func DecodeRequest(body []byte) (Request, error) {
	var r Request
	head, data, _ := bytes.Cut(body, []byte{'\n'})
	if err := json.Unmarshal(head, &r); err != nil || len(data) > MaxData {
		return r, errors.New("the request of a session is malformed, or too large")
	}
	r.Data = data
	return r, nil
}

// A Kind says what a Frame holds.
type Kind byte

// The kinds of frame.
const (
	Stdout Kind = 'o'
	Stderr Kind = 'e'
	// Joined comes first in an attach, and holds the output.Place at which its output starts.
	Joined Kind = 'j'
	// EOF says that a connection's far end has finished writing.
	EOF Kind = 'f'
	// Exit ends a stream, and holds its code as decimal text.
	Exit Kind = 'x'
	// Failure ends a stream, or refuses a request, and holds the reason.
	Failure Kind = '!'
	// TimedOut ends the stream of an exec that was killed at its timeout.
	TimedOut Kind = 't'
	// Again says that HeldFor passed: repeat the request.
	Again Kind = 'a'
)

// A Frame is its kind, four bytes of length, and its data.
type Frame struct {
	Kind Kind
	Data []byte
}

// A Response is any number of frames.
type Response []Frame

const frameHead = 5

// Encode gives the response's bytes.
func (r Response) Encode() []byte {
	var body []byte
	for _, frame := range r {
		body = binary.BigEndian.AppendUint32(append(body, byte(frame.Kind)), uint32(len(frame.Data)))
		body = append(body, frame.Data...)
	}
	return body
}

// DecodeResponse undoes Encode.
func DecodeResponse(body []byte) (Response, error) {
	var r Response
	for len(body) > 0 {
		if len(body) < frameHead || uint64(len(body)-frameHead) < uint64(binary.BigEndian.Uint32(body[1:])) {
			return nil, errors.New("the cell's answer is malformed")
		}
		end := frameHead + int(binary.BigEndian.Uint32(body[1:]))
		r, body = append(r, Frame{Kind(body[0]), body[frameHead:end]}), body[end:]
	}
	return r, nil
}

// Sizes yields a terminal's new sizes until the channel is closed, or ctx ends.
func Sizes(ctx context.Context, sizes <-chan commands.WindowSize) iter.Seq[commands.WindowSize] {
	return func(yield func(commands.WindowSize) bool) {
		for {
			select {
			case size, open := <-sizes:
				if !open || !yield(size) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}
