package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

const (
	// maxRelays bounds the requests of sessions in flight, and so their memory.
	maxRelays    = 2048
	relayTimeout = session.HeldFor + time.Second

	maxForwardedPorts = 100
	maxProgramBytes   = 4096
)

// onSession passes a session's requests on to the pod's cell. The controller
// holds nothing of a session, so one outlives the controller's restart.
func (u *Users) onSession(msg *nats.Msg) {
	u.serveAside(msg, &u.relays, maxRelays, func(c command) ([]byte, error) {
		tokens := strings.Split(strings.TrimPrefix(msg.Subject, session.Prefix), ".")
		key, err := keyOf(events.KindPod, tokens[0], strings.ReplaceAll(tokens[1], "_", "."))
		err = cmp.Or(err, c.mayTouch(key))
		switch {
		case err != nil:
			return nil, err
		case tokens[2] == session.VerbIO:
			return u.relay(c.ctx, key, msg.Data)
		case tokens[2] != session.VerbOpen || c.origin.DryRun:
			return nil, commands.Refuse(commands.Invalid, "a session takes %s and %s, and has no dry run", session.VerbOpen, session.VerbIO)
		}
		// Every opening must be recorded, so a repeated message ID does not count as a repeat.
		c.origin.Request = ""
		return u.openSession(c, key)
	})
}

func (u *Users) relay(ctx context.Context, key events.Key, request []byte) ([]byte, error) {
	attempt := u.Store.Pods.Get(key).State.Attempt
	if !attempt.Holds() {
		return nil, commands.Refuse(commands.NotFound, "pod %q has ended, or has left its cell", key.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	answer, err := u.Conn.RequestWithContext(ctx, agentrpc.SessionSubject(attempt.Claim.Node), request)
	if err != nil {
		return nil, errCellSilent(key)
	}
	return answer.Data, nil
}

func errCellSilent(pod events.Key) error {
	return commands.Refuse(commands.Unavailable, "the cell of pod %q does not answer", pod.Name)
}

// openSession tells the cell only once the log says who asked. The session's secret ID is enough to use the
// session, so it stays out of the log. The pod itself asks the cell for the session's end.
func (u *Users) openSession(c command, key events.Key) ([]byte, error) {
	var spec session.Spec
	if err := manifest.Document(c.body, &spec); err != nil {
		return nil, err
	}
	if err := checkSession(spec); err != nil {
		return nil, err
	}
	if err := u.mayEnter(c.user, u.Store.Pods.Get(key).State); err != nil {
		return nil, err
	}
	opened := events.SessionOpened{Kind: spec.Kind, Container: spec.Container, Stdin: spec.Stdin, TTY: spec.TTY, Ports: spec.Ports}
	opened.Path = spec.Path
	secret := rand.Text()
	opened.ID = session.PublicID(secret)
	if len(spec.Command) > 0 {
		opened.Program, opened.Arguments = spec.Command[0], len(spec.Command)-1
	}
	reply := u.ask(c, protocol.OpenSession{Key: key, UID: spec.UID, Session: opened})()
	if !reply.OK {
		return nil, reply.Error
	}
	open := agentrpc.OpenSession{Claim: u.Store.Pods.Get(key).State.Attempt.Claim, Session: secret, Spec: spec}
	if open.Claim.UID != reply.UID {
		return nil, commands.Refuse(commands.NotFound, "pod %q has ended", key.Name)
	}
	ctx, cancel := context.WithTimeout(c.ctx, relayTimeout)
	defer cancel()
	// A failure is final, since each further try would be one more commit.
	if _, err := agentrpc.Request(ctx, u.Conn, open.Claim.Node, agentrpc.ToAgent, open); fault.ClassOf(err) == fault.Unreachable {
		return nil, commands.Refuse(commands.Conflict, "%v", errCellSilent(key))
	} else if err != nil {
		return nil, commands.Refuse(commands.Conflict, "%v", err)
	}
	reply.Session = open.Session
	return encode(reply)
}

func checkSession(spec session.Spec) error {
	isExec, forwards := spec.Kind == events.SessionExec, spec.Kind == events.SessionPortForward
	copies := spec.Kind == events.SessionCopyIn || spec.Kind == events.SessionCopyOut
	switch {
	case !isExec && !forwards && !copies && spec.Kind != events.SessionAttach:
		return commands.RefuseField("kind", "is %s, %s, %s, %s or %s",
			events.SessionExec, events.SessionAttach, events.SessionPortForward, events.SessionCopyIn, events.SessionCopyOut)
	case copies != (spec.Path != ""):
		return commands.RefuseField("path", "is required for a copy, and only there")
	case !isPath(spec.Path):
		return commands.RefuseField("path", "has at most %d bytes, and no NUL", maxProgramBytes)
	case copies && (spec.TTY || spec.Stdin && spec.Kind == events.SessionCopyOut):
		return commands.Refuse(commands.Invalid, "a copy has no tty, and a copy-out no stdin")
	case spec.WholeInput && spec.Kind != events.SessionAttach:
		return commands.RefuseField("wholeInput", "is only for an attach")
	case !isExec && (len(spec.Env) > 0 || spec.Workdir != "" || spec.TimeoutSeconds != 0):
		return commands.Refuse(commands.Invalid, "only an exec has env, workdir and timeoutSeconds")
	case spec.Workdir != "" && (!strings.HasPrefix(spec.Workdir, "/") || !isPath(spec.Workdir)):
		return commands.RefuseField("workdir", "must be an absolute path of at most %d bytes", maxProgramBytes)
	case spec.TimeoutSeconds < 0:
		return commands.RefuseField("timeoutSeconds", "must not be negative")
	case isExec != (len(spec.Command) > 0):
		return commands.RefuseField("command", "is required for an exec, and only there")
	case isExec && len(spec.Command[0]) > maxProgramBytes:
		return commands.RefuseField("command[0]", "is longer than a path can be")
	case forwards != (len(spec.Ports) > 0) || len(spec.Ports) > maxForwardedPorts:
		return commands.RefuseField("ports", "a port-forward, and only that, has from 1 to %d", maxForwardedPorts)
	case slices.ContainsFunc(spec.Ports, func(port int32) bool { return port < 1 || port > 65535 }):
		return commands.RefuseField("ports", "are from 1 to 65535")
	case forwards && (spec.Container != "" || spec.Stdin || spec.TTY):
		return commands.Refuse(commands.Invalid, "a port-forward has no container, stdin or tty")
	}
	return checkEnv(spec.Env)
}

func isPath(text string) bool { return len(text) <= maxProgramBytes && !strings.ContainsRune(text, 0) }

// checkEnv quotes nothing, since even a name may be a misplaced secret.
func checkEnv(env map[string]string) error {
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return commands.RefuseField("env", "a name must not be empty or have = or NUL in it, and a value must not have NUL")
		}
	}
	return nil
}
