package natsserver

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// A foreignRead refuses a confined user a subject, or a filter.
type foreignRead struct {
	error
	subject, namespace string
}

func (f foreignRead) Unwrap() error { return f.error }

// triedKinds have histories that describe tries to read for any user, and does without. Such a refusal says nothing about the user.
var triedKinds = []events.Kind{events.KindNode, events.KindNamespace, events.KindPriorityClass}

// denialOf gives what the log is to say of a request's refusal, if anything.
func denialOf(err error) (events.CommandDenied, bool) {
	denied := events.CommandDenied{Subject: replayPrefix + ">", Verb: "use", Kind: "jetstream"}
	read, isRead := errors.AsType[foreignRead](err)
	if !isRead {
		return denied, commands.CodeOf(err) == commands.Forbidden
	}
	denied.Verb, denied.Kind, denied.Namespace = "read", "log", cmp.Or(read.namespace, events.EveryNamespace)
	if strings.HasPrefix(read.subject, "cell.output.") {
		denied.Kind = "output"
	}
	key, _ := events.ParseSubject(read.subject) // Any other subject has no kind.
	return denied, !slices.Contains(triedKinds, key.Kind) || strings.ContainsAny(key.Name, "*>")
}
