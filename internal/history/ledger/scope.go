package ledger

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
)

// A Scope is a commands.Scope that has been checked.
type Scope struct {
	commands.Scope
	// Namespaces is empty for all.
	Namespaces []string
	Selector   labels.Selector
	// Window has the bounds that are times.
	Window Span
}

// ParseScope checks a scope. If that names no namespace, it covers those to which the reader is confined.
func ParseScope(asked commands.Scope, confined []string) (s Scope, err error) {
	s = Scope{Scope: asked, Namespaces: confined, Window: AllTime}
	if s.Selector, err = labels.Parse(asked.LabelSelector); err != nil {
		return s, commands.RefuseField("labelSelector", "%v", err)
	}
	if asked.Namespace != "" {
		s.Namespaces = []string{asked.Namespace}
	}
	if !asked.Since.IsZero() {
		s.Window.From = asked.Since.UnixMilli()
	}
	if !asked.Until.IsZero() {
		s.Window.To = asked.Until.UnixMilli()
	}
	switch {
	case asked.Namespace != "" && len(validation.IsDNS1123Label(asked.Namespace)) > 0:
		return s, commands.RefuseField("namespace", "%q is not a valid name", asked.Namespace)
	case asked.SinceSeq > 0 && !asked.Since.IsZero():
		return s, commands.RefuseField("sinceSeq", "cannot be given with since")
	case asked.UntilSeq > 0 && !asked.Until.IsZero():
		return s, commands.RefuseField("untilSeq", "cannot be given with until")
	case asked.UntilSeq > 0 && asked.UntilSeq < asked.SinceSeq, s.Window.To < s.Window.From:
		return s, commands.RefuseField("until", "comes before since")
	}
	return s, nil
}

// CheckEnd refuses a bound beyond the last commit.
func (s Scope) CheckEnd(last uint64) error {
	if beyond := max(s.SinceSeq, s.UntilSeq); beyond > last {
		return commands.Refuse(commands.Invalid, "the history ends with commit %d, before commit %d", last, beyond)
	}
	return nil
}

// Tally starts a bill of the scope's window.
func (s Scope) Tally(by Grouping) *Tally {
	return &Tally{By: by, Window: s.Window, Namespaces: s.Namespaces, Selector: s.Selector, Bill: Bill{}}
}

// Existed reports whether the scope has the entry's object, and that existed at some time within the bounds.
func (s Scope) Existed(e *Entry) bool {
	return s.has(e) && s.reaches(e.First, e.Life.From) && (!e.Closed || s.includes(e.Last, e.Life.To))
}

func (s Scope) has(e *Entry) bool {
	return (len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, e.Key.Namespace)) && e.EverMatched(s.Selector)
}

// reaches takes a beginning, and includes an end.
func (s Scope) reaches(seq uint64, at int64) bool {
	return (s.UntilSeq == 0 || seq <= s.UntilSeq) && at <= s.Window.To
}

func (s Scope) includes(seq uint64, at int64) bool { return seq >= s.SinceSeq && at >= s.Window.From }

// A RunFilter is a commands.RunQuery that has been checked.
type RunFilter struct {
	Scope
	By      string
	Outcome commands.Outcome
	Expired bool
}

// ParseRunQuery is as ParseScope.
func ParseRunQuery(query commands.RunQuery, confined []string) (RunFilter, error) {
	outcomes := []commands.Outcome{"", commands.OutcomeSucceeded, commands.OutcomeFailed, commands.OutcomeUnfinished}
	if !slices.Contains(outcomes, query.Outcome) {
		return RunFilter{}, commands.RefuseField("outcome", "is succeeded, failed or unfinished, not %q", query.Outcome)
	}
	scope, err := ParseScope(query.Scope, confined)
	return RunFilter{Scope: scope, By: query.By, Outcome: query.Outcome, Expired: query.Expired}, err
}

// Picks reports whether the entry is a run that passes, and that was under way at some time within the bounds.
func (f RunFilter) Picks(e *Entry) bool {
	run := e.Run
	if run == nil || f.By != "" && f.By != e.By || f.Outcome != "" && f.Outcome != run.Outcome() || f.Expired && !run.Expired {
		return false
	}
	return f.has(e) && f.reaches(e.First, run.Created) && (run.FinalSeq == 0 || f.includes(run.FinalSeq, run.Finished))
}

// Outcome says how the run has ended.
func (r *Run) Outcome() commands.Outcome {
	switch r.Final.Phase {
	case corev1.PodSucceeded:
		return commands.OutcomeSucceeded
	case corev1.PodFailed:
		return commands.OutcomeFailed
	}
	return commands.OutcomeUnfinished
}

// Row gives a pod's entry as users get it.
func (e *Entry) Row(paid Usage, now time.Time) commands.Run {
	run := e.Run
	row := commands.Run{
		Namespace: e.Key.Namespace, Name: e.Key.Name, UID: e.UID, Seq: e.First, By: e.By, Origin: run.Origin, Labels: e.CurrentLabels(),
		Image: run.Image, Command: run.Command, Phase: run.Phase(), Reason: run.Final.Reason, Message: run.Final.Message,
		Node: run.Chosen.Claim.Node, Attempts: run.Attempts, Cost: paid.Cost(),
		CreatedAt: timeOf(run.Created), StartedAt: timeOf(run.Started), FinishedAt: timeOf(run.Finished),
	}
	if exit := run.Verdict(); exit != nil {
		row.ExitCode, row.Container, row.Reason = new(exit.Code), exit.Container, cmp.Or(row.Reason, exit.Reason)
	}
	if run.Started != 0 {
		row.Seconds = float64(max(cmp.Or(run.Finished, now.UnixMilli())-run.Started, 0)) / 1000
	}
	switch {
	case run.Expired:
		row.Gone = commands.GoneExpired
	case e.Closed:
		row.Gone = commands.GoneDeleted
	}
	return row
}

func timeOf(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}
