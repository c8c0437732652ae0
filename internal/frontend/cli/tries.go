package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// maxListedFailures bounds the list of a Job's failed indexes.
const maxListedFailures = 20

func triesOf(state commands.JobState) commands.Tries {
	return commands.Tries{Namespace: state.Namespace, Name: state.Name, UID: state.UID}
}

func byIndex(a, b commands.JobTry) int { return cmp.Compare(a.Index, b.Index) }

func succeeded(try commands.JobTry) bool { return try.Outcome == events.OutcomeSucceeded }

// neverCreated reports whether a try has ended without a pod.
func neverCreated(try commands.JobTry) bool { return !try.EndedAt.IsZero() && try.Phase == "" }

// chosenTries gives each index's successful try, or else its last, in the order of the indexes.
func chosenTries(ctx context.Context, c *client.Client, query commands.Tries, underWayToo bool) ([]commands.JobTry, error) {
	chosen := map[int32]commands.JobTry{}
	for try, err := range c.Tries(ctx, query) {
		if err != nil {
			return nil, err
		}
		if neverCreated(try) || try.EndedAt.IsZero() && !underWayToo {
			continue
		}
		before, seen := chosen[try.Index]
		later := cmp.Or(cmp.Compare(try.Retries, before.Retries), cmp.Compare(try.Number, before.Number)) >= 0
		if !seen || succeeded(try) || later && !succeeded(before) {
			chosen[try.Index] = try
		}
	}
	return slices.SortedFunc(maps.Values(chosen), byIndex), nil
}

// failedIndexes gives the last failure of indexes that have not succeeded, and counts those left out. It prefers the
// earliest, since the later may only be pods that the Job stopped.
func failedIndexes(ctx context.Context, c *client.Client, state commands.JobState) (failures []commands.JobTry, more int, _ error) {
	if state.Failed == 0 {
		return nil, 0, nil
	}
	last, final := map[int32]commands.JobTry{}, 0
	for try, err := range c.Tries(ctx, triesOf(state)) {
		switch {
		case err != nil:
			return nil, 0, err
		case succeeded(try):
			delete(last, try.Index)
		case try.Failed() && try.Retries == state.Retries:
			try.Artifacts = nil
			last[try.Index] = try
			if try.Outcome == events.OutcomeIndexFailed {
				final++
			}
		}
		if final == maxListedFailures { // The rest of a long history would only be counted, and the Job has done that.
			maps.DeleteFunc(last, func(_ int32, try commands.JobTry) bool { return try.Outcome != events.OutcomeIndexFailed })
			break
		}
	}
	byEnd := func(a, b commands.JobTry) int { return cmp.Or(a.EndedAt.Compare(b.EndedAt), byIndex(a, b)) }
	failures = slices.SortedFunc(maps.Values(last), byEnd)
	failures = failures[:min(len(failures), maxListedFailures)]
	slices.SortFunc(failures, byIndex)
	return failures, max(len(last), int(state.FailedIndexes)) - len(failures), nil
}

func failureHeader() []string { return []string{"INDEX", "EXIT CODE", "TRIES", "POD", "REASON"} }

func failureRows(failures []commands.JobTry, more int) (rows [][]string) {
	for _, try := range failures {
		code := "-"
		if try.ExitCode != nil {
			code = fmt.Sprint(*try.ExitCode)
		}
		rows = append(rows, []string{fmt.Sprint(try.Index), code, fmt.Sprint(try.Number), try.Pod, joinDetails(try.Reason, try.Message)})
	}
	if more > 0 {
		rows = append(rows, []string{"", "", "", fmt.Sprintf("(and %d more)", more)})
	}
	return rows
}

// An indexFlag is --index, which picks one index of a Job.
type indexFlag struct{ value int32 }

func (f *indexFlag) addFlag(cmd *cobra.Command) {
	cmd.Flags().Int32Var(&f.value, "index", 0, "with a Job, only this index (default all)")
}

// narrow gives the query for the tries that the flag picks.
func (f indexFlag) narrow(cmd *cobra.Command, state commands.JobState) commands.Tries {
	query := triesOf(state)
	if cmd.Flags().Changed("index") {
		query.Index = &f.value
	}
	return query
}

// noTries is the error for a query that has found none.
func noTries(query commands.Tries, state commands.JobState, which string) error {
	if query.Index != nil {
		return fmt.Errorf("job/%s has no %s with the index %d", query.Name, which, *query.Index)
	}
	return oneLine{fmt.Errorf("%s", joinDetails("job/"+query.Name+" has no "+which, state.Waiting, state.Message))}
}

// namesJob reports whether an argument is job/NAME, under any of the type's names.
func namesJob(arg string) bool {
	alias, _, typed := strings.Cut(arg, "/")
	return typed && kindNamed(alias).Name == events.KindJob
}
