package job

import (
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// StateMessage gives what is published about a Job that has been applied.
func StateMessage(fold entity.Fold[State]) commands.JobState {
	s := fold.State
	state := commands.JobState{
		Namespace: s.Job.Namespace, Name: s.Job.Name, UID: s.UID(), Completions: s.Job.Spec.Completions,
		Succeeded: s.Succeeded, Failed: s.Failed, FailedIndexes: s.FailedIndexes.Len(),
		Waiting: s.Waiting.Message, Suspended: s.Suspended, Finished: s.Finished() != "",
		Dollars: s.Dollars, Retries: s.Retries, Deleting: s.Deleting(), Deleted: s.Deleted, Seq: fold.Seq, Time: fold.Time,
	}
	for _, try := range s.Tries {
		if try.Active() {
			state.Active++
		}
	}
	if s.Verdict != nil {
		state.Verdict, state.Reason, state.Message = s.Verdict.Verdict, s.Verdict.Reason, s.Verdict.Message
	}
	return state
}
