package events

// A SessionKind is a way to work with a running pod.
type SessionKind string

// The kinds of session.
const (
	SessionExec        SessionKind = "exec"
	SessionAttach      SessionKind = "attach"
	SessionPortForward SessionKind = "port-forward"
	// SessionCopyIn and SessionCopyOut carry a tar archive into a container, and out of one.
	SessionCopyIn  SessionKind = "copy-in"
	SessionCopyOut SessionKind = "copy-out"
)

// SessionOpened precedes a user's exec, attach, port-forward or copy.
type SessionOpened struct {
	// ID pairs the event with its SessionClosed. An earlier release recorded none, and no end.
	ID        string      `json:"id,omitempty"`
	Kind      SessionKind `json:"kind"`
	Container string      `json:"container,omitempty"`
	// Program is the first word of an exec's command. The other words are only
	// counted, since any of them may be a secret.
	Program   string  `json:"program,omitempty"`
	Arguments int     `json:"arguments,omitempty"`
	Stdin     bool    `json:"stdin,omitempty"`
	TTY       bool    `json:"tty,omitempty"`
	Ports     []int32 `json:"ports,omitempty"`
	// Path is where a copy reads or writes in the container.
	Path string `json:"path,omitempty"`
}

// SessionClosed is the end of the session whose SessionOpened has the same ID.
type SessionClosed struct {
	ID   string      `json:"id"`
	Kind SessionKind `json:"kind"`
	// User opened the session.
	User string `json:"user"`
	SessionEnd
}

// A SessionEnd has either an exit code or a reason. It has no message, since an error may quote a command's arguments.
type SessionEnd struct {
	ExitCode *int32        `json:"exitCode,omitempty"`
	Reason   SessionReason `json:"reason,omitempty"`
}

// IsZero reports whether the session has yet to end.
func (e SessionEnd) IsZero() bool { return e.ExitCode == nil && e.Reason == "" }

// A SessionReason says why a session has ended without an exit code.
type SessionReason string

// The reasons that an agent gives.
const (
	SessionCompleted    SessionReason = "Completed"
	SessionFailed       SessionReason = "Failed"
	SessionTimedOut     SessionReason = "TimedOut"
	SessionClientLeft   SessionReason = "ClientLeft"
	SessionClientSilent SessionReason = "ClientSilent"
	SessionLost         SessionReason = "Lost"
)

// The reasons that a pod gives when it has no word from the agent.
const (
	SessionPodEnded  SessionReason = "PodEnded"
	SessionPodMoved  SessionReason = "PodMoved"
	SessionUntracked SessionReason = "Untracked"
)

func (SessionOpened) event() {}
func (SessionClosed) event() {}
