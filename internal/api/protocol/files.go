package protocol

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Files answers ChooseInputs.
var Files = reactor.Address{Kind: "files"}

// ReasonWaitingForInput is that of a pod whose upload, or whose other pod's artifacts, are not there yet.
const ReasonWaitingForInput = "WaitingForInput"

// ChooseInputs asks what a pod's volumes would be filled with now: its caches, or else all the others.
// The answer is held back for a while if it would only say again that the pod is Waiting.
type ChooseInputs struct {
	Pod     *corev1.Pod
	Caches  bool
	Waiting string
	// Chosen has the inputs that the pod has already, which are not asked about.
	Chosen []events.Input
}

// An InputsAnswer has one of its fields set, or both Inputs and Waiting.
type InputsAnswer struct {
	// Inputs has each volume that was asked about and need not wait.
	Inputs []events.Input
	// Waiting says what is not there yet, and Impossible what never will be.
	Waiting, Impossible string
}

// PublishCache offers a cache a new generation. An offer whose Order is not above that of the last one changes nothing.
type PublishCache struct {
	Key  events.Key
	Tree events.Tree
	// Pod made the generation, and Order is the sequence of its CacheSaved.
	Pod   string
	Order uint64
}

func (ChooseInputs) To() reactor.Address   { return Files }
func (m PublishCache) To() reactor.Address { return m.Key }

// AnsweredWith implements reactor.Question.
func (ChooseInputs) AnsweredWith(InputsAnswer) {}
