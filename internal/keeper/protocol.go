// Package keeper lets the agent of a host or an instance restart under its running pods. A keeper
// is a process that holds the runtime and outlives agents. It takes their calls
// on one unix socket, and makes its observer's calls on another.
//
// Each call has a connection of its own, so a hang-up cancels it, and a slow
// reader holds up nothing else.
package keeper

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/output"
	"github.com/cellactor/cellactor/internal/workload"
)

// version must rise with any change that an older keeper or agent would
// misread. The framing and the greeting must never change.
const version = 1

// maxFrameBytes is far above the largest manifest, Secret or chunk of output.
const maxFrameBytes = 32 << 20

type operation string

// What an agent asks of a keeper.
const (
	opGreet   operation = "greet"
	opWatch   operation = "watch"
	opPrepare operation = "prepare"
	opStart   operation = "start"
	opUpdate  operation = "update"
	opStop    operation = "stop"
	opRemove  operation = "remove"
	opHas     operation = "has"
	opBusy    operation = "busy"
	opPull    operation = "pull"
	opCheck   operation = "check"
	opExec    operation = "exec"
	opAttach  operation = "attach"
	opDial    operation = "dial"
	opUsage   operation = "usage"
	opRetire  operation = "retire"
)

// What a keeper asks of an agent.
const (
	opOutput operation = "output"
	opValues operation = "values"
)

// A call has the arguments of its operation.
type call struct {
	Version  int               `json:"version"`
	Op       operation         `json:"op"`
	Build    string            `json:"build,omitzero"`
	Deadline time.Time         `json:"deadline,omitzero"`
	Claim    events.Claim      `json:"claim,omitzero"`
	Workload workload.Workload `json:"workload,omitzero"`
	Grace    time.Duration     `json:"grace,omitzero"`
	Image    string            `json:"image,omitzero"`
	Port     int               `json:"port,omitzero"`
	Session  sessionCall       `json:"session,omitzero"`
	Chunk    output.Chunk      `json:"chunk,omitzero"`
	Key      events.Key        `json:"key,omitzero"`
	Known    uint64            `json:"known,omitzero"`
}

// An answer ends a call.
type answer struct {
	Error    *fault.Error     `json:"error,omitzero"`
	Retiring bool             `json:"retiring,omitzero"`
	Has      bool             `json:"has,omitzero"`
	Busy     bool             `json:"busy,omitzero"`
	ExitCode int              `json:"exitCode,omitzero"`
	Usage    []workload.Usage `json:"usage,omitzero"`
	Values   workload.Values  `json:"values,omitzero"`
}

func (a answer) with(err error) answer {
	if err != nil {
		a.Error = &fault.Error{Class: fault.ClassOf(err), Message: err.Error()}
	}
	return a
}

type announcement struct {
	Claim  events.Claim     `json:"claim"`
	Status corev1.PodStatus `json:"status"`
}

type frameKind byte

const (
	frameCall frameKind = iota + 1
	frameAnswer
	frameStatus
	frameStdout
	frameStderr
	// frameWant asks for one frameStdin, which is empty at the end of the input.
	frameWant
	frameStdin
	frameResize
)

// A line is one call's connection. A frame is a kind, a length and that many bytes.
type line struct {
	*net.UnixConn
	sending sync.Mutex
}

func (l *line) send(kind frameKind, payload []byte) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	_, err := l.Write(append(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(payload))), payload...))
	return err
}

func sendJSON[T call | answer | announcement | commands.WindowSize](l *line, kind frameKind, message T) error {
	payload, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return l.send(kind, payload)
}

func (l *line) receive() (frameKind, []byte, error) {
	var header [5]byte
	if _, err := io.ReadFull(l, header[:]); err != nil {
		return 0, nil, err
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length > maxFrameBytes {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d MiB", length, maxFrameBytes>>20)
	}
	payload := make([]byte, length)
	_, err := io.ReadFull(l, payload)
	return frameKind(header[0]), payload, err
}

// awaitAnswer gives the frames before the answer to handle, which may be nil.
func (l *line) awaitAnswer(handle func(frameKind, []byte) error) (a answer, err error) {
	for {
		kind, payload, err := l.receive()
		switch {
		case err != nil:
			return a, unreachable(err)
		case kind == frameAnswer:
			if err := json.Unmarshal(payload, &a); err != nil || a.Error == nil {
				return a, err
			}
			return a, a.Error
		case handle != nil:
			if err := handle(kind, payload); err != nil {
				return a, err
			}
		}
	}
}

func unreachable(err error) error {
	return fault.New(fault.Unreachable, "the keeper of this cell's containers does not answer: %v", err)
}
