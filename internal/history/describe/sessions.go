package describe

import (
	"cmp"
	"fmt"

	"github.com/cellactor/cellactor/events"
)

func opened(e events.SessionOpened) string {
	switch e.Kind {
	case events.SessionExec:
		return fmt.Sprintf("Opened an exec of %q in %s (arguments: %d)", e.Program, e.Container, e.Arguments)
	case events.SessionAttach:
		return "Opened an attach to " + e.Container
	case events.SessionCopyIn:
		return fmt.Sprintf("Opened a copy to %q in %s", e.Path, e.Container)
	case events.SessionCopyOut:
		return fmt.Sprintf("Opened a copy from %q in %s", e.Path, e.Container)
	}
	return fmt.Sprintf("Opened a port-forward to %v", e.Ports)
}

var sessionEnds = map[events.SessionReason]string{
	events.SessionCompleted:    "it was completed",
	events.SessionFailed:       "it failed",
	events.SessionTimedOut:     "it was killed at its timeout",
	events.SessionClientLeft:   "the client left",
	events.SessionClientSilent: "the client fell silent",
	events.SessionLost:         "the node's agent has restarted, or never got it",
	events.SessionPodEnded:     "the pod ended",
	events.SessionPodMoved:     "the pod left its node",
	events.SessionUntracked:    "the node's agent cannot tell when it ends",
}

func closed(e events.SessionClosed) string {
	what := fmt.Sprintf("Closed the %s of %s", e.Kind, e.User)
	if e.ExitCode != nil {
		return fmt.Sprintf("%s with exit code %d", what, *e.ExitCode)
	}
	return because(what, cmp.Or(sessionEnds[e.Reason], string(e.Reason)))
}

func sessionID(id string) string {
	if id == "" {
		return ""
	}
	return "; session " + id
}
