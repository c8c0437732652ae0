package job

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// Before its first pod, a Job waits for the Jobs that it comes after. It then chooses its inputs, once for all of its pods.

// Why a Job waits, or fails before it has started.
const (
	ReasonWaitingForJob    = "WaitingForJob"
	ReasonEarlierJobFailed = "EarlierJobFailed"
	ReasonInputUnavailable = "InputUnavailable"
)

func (s State) blocked() bool {
	return !s.Unblocked && s.Job.Annotations[podspec.AfterAnnotation] != ""
}

func (s State) lacksInputs() bool {
	return s.StartTime.IsZero() && slices.ContainsFunc(podspec.FileVolumes(podspec.TemplateOf(s.Job)), func(volume podspec.FileVolume) bool {
		return volume.Cache == "" && !s.hasInput(volume.Name)
	})
}

func (s State) hasInput(volume string) bool {
	return slices.ContainsFunc(s.Inputs, func(input events.Input) bool { return input.Volume == volume })
}

// Needs names the Jobs whose end or whose artifacts this Job has yet to take in.
func (s State) Needs() (names []string) {
	if s.open() && s.blocked() {
		names = podspec.After(s.Job)
	}
	if s.open() && s.lacksInputs() {
		names = append(names, podspec.Producers(s.Job)...)
	}
	return names
}

func (s State) awaitJobs() entity.Effect {
	question := protocol.AwaitJobs{Job: s.key(), After: podspec.After(s.Job), Waiting: s.Waiting.Message}
	effect := entity.Effect{ID: s.effectID("after/" + s.Waiting.Message)}
	return entity.Asking(effect, question, func(answer protocol.JobsAnswer, err error) reactor.Message {
		if err != nil {
			return nil
		}
		return s.result(func(d *decision) { d.jobsAnswered(answer) })
	})
}

func (d *decision) jobsAnswered(answer protocol.JobsAnswer) {
	switch {
	case !d.open() || !d.blocked():
	case answer.Failed != "":
		d.record(*failed(ReasonEarlierJobFailed, answer.Failed))
	case answer.Waiting == "":
		d.record(events.JobUnblocked{})
	default:
		d.wait(ReasonWaitingForJob, answer.Waiting)
	}
}

func (d *decision) wait(reason, message string) {
	if message != d.Waiting.Message {
		d.record(events.JobWaiting{Reason: reason, Message: message})
	}
}

func (s State) askForInputs() entity.Effect {
	question := protocol.ChooseInputs{Pod: podspec.TemplateOf(s.Job), Waiting: s.Waiting.Message, Chosen: s.Inputs}
	effect := entity.Effect{ID: s.effectID(fmt.Sprint("inputs/", len(s.Inputs), "/", s.Waiting.Message))}
	return entity.Asking(effect, question, func(answer protocol.InputsAnswer, err error) reactor.Message {
		if err != nil {
			return nil
		}
		return s.result(func(d *decision) { d.inputsAnswered(answer) })
	})
}

// inputsAnswered chooses at once what is there, so that it is kept while the Job waits for the rest.
func (d *decision) inputsAnswered(answer protocol.InputsAnswer) {
	if !d.open() || !d.lacksInputs() {
		return
	}
	if answer.Impossible != "" {
		d.record(*failed(ReasonInputUnavailable, answer.Impossible))
		return
	}
	fresh := slices.DeleteFunc(slices.Clone(answer.Inputs), func(input events.Input) bool { return d.hasInput(input.Volume) })
	if len(fresh) > 0 {
		d.record(events.JobInputsChosen{Inputs: fresh})
	}
	if answer.Waiting != "" && d.lacksInputs() {
		d.wait(protocol.ReasonWaitingForInput, answer.Waiting)
	}
}

// Cycle gives a chain of Jobs that leads from a Job back to itself, or nil. NeedsOf gives what another Job of the namespace waits for.
func Cycle(job *batchv1.Job, needsOf func(name string) []string) []string {
	seen := map[string]bool{}
	var walk func(chain, needs []string) []string
	walk = func(chain, needs []string) []string {
		for _, name := range needs {
			if name == job.Name {
				return append(chain, name)
			}
			if seen[name] {
				continue
			}
			seen[name] = true
			if cycle := walk(append(chain, name), needsOf(name)); cycle != nil {
				return cycle
			}
		}
		return nil
	}
	return walk([]string{job.Name}, slices.Concat(podspec.After(job), podspec.Producers(job)))
}
