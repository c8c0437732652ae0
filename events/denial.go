package events

import (
	"fmt"
	"strings"
	"time"
)

// KindDenial is the kind of the entities that record what users were denied.
const KindDenial Kind = "denial"

// DenialKey names the entity of one user's denials on one day. It is in no namespace, so no confined user can read it.
// A new one each day lets the earlier ones be archived, however long the denials go on.
func DenialKey(user string, at time.Time) Key {
	return Key{Kind: KindDenial, Name: user + "-" + at.UTC().Format(time.DateOnly)}
}

// EveryNamespace is the Namespace of a denied request that was about all of them.
const EveryNamespace = "*"

// CommandDenied says that the commit's sender was refused for lack of rights. Of the request's body it has only valid names.
type CommandDenied struct {
	Subject   string `json:"subject"`
	Verb      string `json:"verb"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Omitted counts the user's other denials since the previous event, which are not recorded one by one.
	Omitted int64 `json:"omitted,omitempty"`
}

var denialEvents = []Event{CommandDenied{}}

func (CommandDenied) event() {}

// Sentence tells the event.
func (e CommandDenied) Sentence() string {
	text := strings.TrimSpace(fmt.Sprintf("Denied a request: %s %s %s", e.Verb, e.Kind, e.Name))
	switch e.Namespace {
	case "":
	case EveryNamespace:
		text += " in all namespaces"
	default:
		text += " in namespace " + e.Namespace
	}
	if e.Omitted > 0 {
		text += fmt.Sprintf("; %d more denials are left out", e.Omitted)
	}
	return text
}
