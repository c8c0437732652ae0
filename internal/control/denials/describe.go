package denials

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

var (
	sessionKinds = []events.SessionKind{
		events.SessionExec, events.SessionAttach, events.SessionPortForward, events.SessionCopyIn, events.SessionCopyOut,
	}
	// listingVerbs are about all namespaces unless they name one.
	listingVerbs = []string{"list", "top"}
)

// describe says what a request asked for. Its subject is a session's, or that of a known command or query.
// The body is nil if it has not been kept.
func describe(user events.User, subject string, body []byte) events.CommandDenied {
	tokens := strings.Split(subject, ".")
	if strings.HasPrefix(subject, session.Prefix) {
		return describeSession(tokens[2], strings.ReplaceAll(tokens[3], "_", "."), tokens[4], body)
	}
	denied := events.CommandDenied{Subject: subject, Kind: tokens[2], Verb: tokens[3]}
	if subject == commands.DeletePods {
		denied.Kind = string(events.KindPod)
	}
	names, all := manifest.Names(body)
	if all {
		denied.Namespace = events.EveryNamespace
		return denied
	}
	for i, name := range names {
		namespace := name.Namespace
		switch {
		case !events.Kind(denied.Kind).Namespaced():
		case slices.Contains(listingVerbs, denied.Verb):
			namespace = cmp.Or(namespace, access.Home(user), events.EveryNamespace)
		default:
			namespace = cmp.Or(namespace, access.Home(user), commands.DefaultNamespace)
		}
		// Of several objects, the first that is out of the user's reach says the most.
		foreign := access.CheckNamespace(user, namespace) != nil
		if i == 0 || foreign {
			denied.Namespace, denied.Name = namespace, name.Name
		}
		if foreign {
			break
		}
	}
	return denied
}

func describeSession(namespace, name, verb string, body []byte) events.CommandDenied {
	denied := events.CommandDenied{
		Subject: session.Subject("*", "*", session.VerbIO), Verb: "enter", Kind: string(events.KindPod), Namespace: namespace, Name: name,
	}
	if verb != session.VerbOpen {
		return denied
	}
	denied.Subject = session.Subject("*", "*", session.VerbOpen)
	var spec session.Spec
	if manifest.Document(body, &spec) == nil && slices.Contains(sessionKinds, spec.Kind) {
		denied.Verb = string(spec.Kind)
	}
	return denied
}

// sanitized drops a namespace or a name that no object could have. They are the only text that the user has chosen.
func sanitized(denied events.CommandDenied) events.CommandDenied {
	if denied.Namespace != events.EveryNamespace && len(validation.IsDNS1123Label(denied.Namespace)) > 0 {
		denied.Namespace = ""
	}
	if len(validation.IsDNS1123Subdomain(denied.Name)) > 0 {
		denied.Name = ""
	}
	return denied
}
