package events

import corev1 "k8s.io/api/core/v1"

// ValuesApplied creates or changes a Secret or a ConfigMap. The values, and the
// annotations, which may copy them, are not here but encrypted in another stream.
type ValuesApplied struct {
	Labels    map[string]string `json:"labels,omitempty"`
	Type      corev1.SecretType `json:"secretType,omitempty"`
	Immutable bool              `json:"immutable,omitempty"`
	Keys      []string          `json:"keys,omitempty"`
	// The digests show a change. They are keyed, so no value can be guessed from them.
	DataDigest        string `json:"dataDigest"`
	AnnotationsDigest string `json:"annotationsDigest"`
	// Sealed is the sequence of the encrypted message.
	Sealed uint64 `json:"sealed"`
}

// ValuesDeleted deletes a Secret or a ConfigMap.
type ValuesDeleted struct {
	// Below is the sequence before which its encrypted messages are to be erased.
	Below uint64 `json:"below"`
}

// ValuesErased says that the encrypted messages before a sequence are gone.
type ValuesErased struct {
	Below uint64 `json:"below"`
}

var valuesEvents = []Event{ValuesApplied{}, ValuesDeleted{}, ValuesErased{}}

func (ValuesApplied) event() {}
func (ValuesDeleted) event() {}
func (ValuesErased) event()  {}
