package workload

import (
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
)

// Values are the contents of a Secret or a ConfigMap. They may be kept only in
// memory, and never be put in a message to an actor, a log line or an error.
type Values struct {
	// Revision is never 0, and differs whenever the rest may.
	Revision uint64            `json:"revision"`
	Found    bool              `json:"found"`
	Type     corev1.SecretType `json:"type,omitempty"`
	Data     map[string][]byte `json:"data,omitempty"`
	// BinaryData is a ConfigMap's, which volumes show and variables do not.
	BinaryData map[string][]byte `json:"binaryData,omitempty"`
	// Problem says why an object that exists cannot be had, or why a registry of the cloud's has no login just now.
	Problem string `json:"problem,omitempty"`
}

// KindRegistry is that of a key whose name is a registry's host. Its Values are
// Found if the cell's provider has a login for that host, which is current, and
// is in Data under corev1.BasicAuthUsernameKey and BasicAuthPasswordKey.
const KindRegistry events.Kind = "registry"

// String keeps a careless %v from printing the values.
func (v Values) String() string { return fmt.Sprintf("values at revision %d", v.Revision) }

// LogValue does the same for slog.
func (v Values) LogValue() slog.Value { return slog.StringValue(v.String()) }
