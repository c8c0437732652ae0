package ui

import (
	"bytes"

	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// What has become of an index's latest try.
const (
	indexWaiting   = 'w'
	indexActive    = 'a'
	indexSucceeded = 's'
	indexRetrying  = 'r'
	indexFailed    = 'f'
	indexStopped   = 'x'
	indexIgnored   = 'i'
)

// indexes has a letter for each of a Job's indexes, up to the highest that has been tried. The Job's own state
// would not do, since it forgets the failures that it was going to retry once it has failed as a whole.
type indexes []byte

func (x *indexes) apply(event events.Event) {
	switch e := event.(type) {
	case events.TriesPlanned:
		for _, try := range e.Tries {
			x.set(try.Index, indexActive)
		}
	case events.TryTerminating:
		x.count(e.Index, e.Outcome)
	case events.TryEnded:
		x.count(e.Index, e.Outcome)
	case events.JobRetried:
		*x = bytes.ReplaceAll(*x, []byte{indexFailed}, []byte{indexRetrying})
	}
}

// count changes nothing without an outcome, since the try is then counted by another event.
func (x *indexes) count(index int32, outcome events.Outcome) {
	switch outcome {
	case events.OutcomeSucceeded:
		x.set(index, indexSucceeded)
	case events.OutcomeFailed:
		x.set(index, indexRetrying)
	case events.OutcomeIgnored:
		x.set(index, indexIgnored)
	case events.OutcomeIndexFailed:
		x.set(index, indexFailed)
	case events.OutcomeStopped:
		x.set(index, indexStopped)
	}
}

func (x *indexes) set(index int32, letter byte) {
	for len(*x) <= int(index) {
		*x = append(*x, indexWaiting)
	}
	(*x)[index] = letter
}

// letters shows a failure as final once no further try can follow. A Job that is not Indexed gives each try a new index.
func (x *indexes) letters(s *job.State) string {
	if s.Verdict != nil || s.Deleting() || !podspec.IsIndexed(s.Job) {
		return string(bytes.ReplaceAll(*x, []byte{indexRetrying}, []byte{indexFailed}))
	}
	return string(*x)
}
