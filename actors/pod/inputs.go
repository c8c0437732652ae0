package pod

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod/dispatch"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A pod chooses its uploads and artifacts once, before a cell is bought for it. It chooses its caches
// in each dispatch, so that a pod which has waited long gets the newest generation.

const (
	reasonInputUnavailable = "InputUnavailable"
	// inputsTimeout outlasts the time for which an answer is held back.
	inputsTimeout = 30 * time.Second
)

// The answers to ChooseInputs.
type (
	inputsAnswered struct {
		key    events.Key
		uid    string
		answer protocol.InputsAnswer
	}
	cachesAnswered struct {
		about
		inputs []events.Input
	}
)

func (a inputsAnswered) To() reactor.Address { return a.key }

func (s State) create(c protocol.CreatePod) (entity.Decision, error) {
	facts := events.List{events.PodCreated{Pod: c.Pod}}
	if len(c.Inputs) > 0 {
		facts = append(facts, events.InputsChosen{Inputs: c.Inputs})
	}
	return entity.Decision{UID: string(c.Pod.UID), Events: facts}, s.mayCreate(c.Pod)
}

// lacksInputs reports whether the pod has yet to choose an upload or another pod's artifacts.
func (s State) lacksInputs() bool {
	if !s.Exists() || s.Final != nil {
		return false
	}
	return slices.ContainsFunc(podspec.FileVolumes(s.Pod), func(volume podspec.FileVolume) bool {
		return volume.Cache == "" && !hasVolume(s.Files.Inputs, volume.Name)
	})
}

func (s State) hasCaches() bool {
	return slices.ContainsFunc(podspec.FileVolumes(s.Pod), func(volume podspec.FileVolume) bool { return volume.Cache != "" })
}

func hasVolume(inputs []events.Input, name string) bool {
	return slices.ContainsFunc(inputs, func(input events.Input) bool { return input.Volume == name })
}

// withInputs replaces the earlier choices for the same volumes.
func withInputs(earlier, chosen []events.Input) []events.Input {
	kept := slices.DeleteFunc(slices.Clone(earlier), func(input events.Input) bool { return hasVolume(chosen, input.Volume) })
	return append(kept, chosen...)
}

func (s State) askForInputs() entity.Effect {
	question := protocol.ChooseInputs{Pod: s.Pod, Waiting: s.Waiting.Message, Chosen: s.Files.Inputs}
	effect := entity.Effect{ID: s.effectID(fmt.Sprint("inputs/", len(s.Files.Inputs), "/", s.Waiting.Message)), Timeout: inputsTimeout}
	return entity.Asking(effect, question, func(answer protocol.InputsAnswer, err error) reactor.Message {
		if err != nil {
			return nil
		}
		return inputsAnswered{s.key(), s.UID(), answer}
	})
}

func (s State) inputsAnswered(c inputsAnswered) events.List {
	answer := c.answer
	if answer.Impossible != "" && s.lacksInputs() && s.wouldBeReplaced() {
		answer = protocol.InputsAnswer{Waiting: answer.Impossible}
	}
	// What is there is chosen at once, so that it is kept while the pod waits for the rest.
	fresh := slices.DeleteFunc(slices.Clone(answer.Inputs), func(input events.Input) bool { return hasVolume(s.Files.Inputs, input.Volume) })
	waits := events.PodWaiting{Reason: protocol.ReasonWaitingForInput, Message: answer.Waiting}
	switch {
	case c.uid != s.UID() || !s.lacksInputs():
	case answer.Impossible != "":
		return s.fail(reasonInputUnavailable, answer.Impossible)
	case answer.Waiting == "":
		return events.List{events.InputsChosen{Inputs: fresh}}
	case len(fresh) > 0:
		return events.List{events.InputsChosen{Inputs: fresh}, waits}
	case answer.Waiting != s.Waiting.Message:
		return events.List{waits}
	}
	return nil
}

// showsStart passes over a pod that could not be filled, whose containers are shown as ended though none has run.
func showsStart(status corev1.PodStatus) bool {
	return podspec.AnyStarted(status) && status.Reason != reasonInputUnavailable
}

// emptyCaches corrects the record of each cache that the node could not fill, once.
func (s State) emptyCaches(results workload.Results) events.List {
	var emptied []events.Input
	for _, input := range s.Files.Inputs {
		at := slices.IndexFunc(results.CachesNotFilled, func(c workload.CacheNotFilled) bool { return c.Volume == input.Volume })
		if at >= 0 && len(input.Trees) > 0 {
			emptied = append(emptied, events.Input{Volume: input.Volume, From: input.From, NotFilled: results.CachesNotFilled[at].Message})
		}
	}
	if len(emptied) == 0 {
		return nil
	}
	return events.List{events.InputsChosen{Inputs: emptied}}
}

// askForCaches is a step that cannot fail, so an error is only repeated.
func (s State) askForCaches() entity.Effect {
	effect := entity.Effect{ID: s.effectID("dispatch/" + dispatch.Caches), Timeout: dispatch.Timeout}
	question := protocol.ChooseInputs{Pod: s.Pod, Caches: true}
	return entity.Asking(effect, question, func(answer protocol.InputsAnswer, err error) reactor.Message {
		if err != nil {
			return nil
		}
		return cachesAnswered{about{s.Attempt.Claim}, answer.Inputs}
	})
}

func (s State) cachesAnswered(c cachesAnswered) events.List {
	if !s.Attempt.at(dispatch.Caches) {
		return nil
	}
	return events.List{events.InputsChosen{Inputs: c.inputs}, events.StepCompleted{Step: dispatch.Caches}}
}
