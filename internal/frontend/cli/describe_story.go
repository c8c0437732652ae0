package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/describe"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

const maxNamesakes = 5

func (r *describer) pod(
	ctx context.Context, d *description, source archive.Source, key events.Key, live metav1.Object,
) (audit.Trail, error) {
	pod, _ := live.(*corev1.Pod)
	uid := r.uid
	now := time.Now()
	if pod != nil {
		uid = string(pod.UID)
	}
	story, namesakes, err := audit.ReadStory(ctx, source, key, uid, now)
	switch {
	case err != nil:
		return audit.Trail{}, err
	case story == nil || story.Fold.State.Pod == nil:
		return audit.Trail{}, r.noStory(key, uid, namesakes)
	case pod == nil:
		pod, err = r.deletedPod(ctx, story)
		describePod(d, pod)
	default:
		describePod(d, pod)
		err = d.outlook(ctx, r.client, pod)
	}
	if err != nil {
		return audit.Trail{}, err
	}
	if err := r.fillFailures(ctx, story); err != nil {
		return audit.Trail{}, err
	}
	logs, err := r.agentLogs(ctx, story)
	consoles, consoleErr := r.consoles(ctx, story)
	d.files(story.Fold.State.Files)
	d.section("Story", func() { d.story(story, logs, consoles, now) })
	d.namesakes(pod, namesakes)
	return story.Trail, cmp.Or(err, consoleErr)
}

// fillFailures puts what probes and hooks printed in place of the subjects at which that is stored.
func (r *describer) fillFailures(ctx context.Context, story *audit.Story) error {
	for _, attempt := range story.Attempts.Items {
		for i, failure := range attempt.Failures {
			text, _, err := r.client.SavedText(ctx, failure.Output)
			if err != nil {
				return err
			}
			attempt.Failures[i].Output = cmp.Or(text, "(its output is no longer kept)")
		}
	}
	return nil
}

func (r *describer) noStory(key events.Key, uid string, namesakes []audit.Namesake) error {
	switch {
	case len(namesakes) == 0:
		return r.notFound("pod %q not found", key.Name)
	case uid != "" && !slices.ContainsFunc(namesakes, func(n audit.Namesake) bool { return n.UID == uid }):
		return commands.Refuse(commands.NotFound, "no pod %q has had the UID %q; the latest of that name has %s",
			key.Name, uid, namesakes[len(namesakes)-1].UID)
	}
	return commands.Refuse(commands.NotFound, "pod %q with the UID %s is deleted, and its story cannot be told: %s",
		key.Name, cmp.Or(uid, namesakes[len(namesakes)-1].UID), r.lacking())
}

func (r *describer) deletedPod(ctx context.Context, story *audit.Story) (*corev1.Pod, error) {
	if _, whole := story.Cost(); len(r.absent) > 0 && (!whole || story.Fold.State.Exists()) {
		warn(r.notes, "the story of pod %q is not complete: %s", story.Fold.Key.Name, r.lacking())
	}
	pod := story.Object()
	return pod, output.FillMessages(pod, func(subject string) (string, error) {
		text, _, err := r.client.SavedText(ctx, subject)
		return text, err
	})
}

func (d *description) story(s *audit.Story, logs, consoles map[*audit.Attempt][]string, now time.Time) {
	d.field("Created", asked(s.Created))
	var updates []string
	if s.Updates.Omitted() > 0 {
		updates = append(updates, "("+Count(s.Updates.Omitted(), "earlier time")+")")
	}
	for _, update := range s.Updates.Items {
		line := asked(update.Request)
		if len(update.Relabelled) > 0 {
			line += "; only its labels: " + describe.LabelChanges(update.Relabelled)
		}
		updates = append(updates, line)
	}
	d.field("Updated", updates...)
	if s.Attempts.Omitted() > 0 {
		var ends []string
		for _, reason := range slices.Sorted(maps.Keys(s.Ends)) {
			ends = append(ends, fmt.Sprintf("%d as %s", s.Ends[reason], reason))
		}
		d.field("Attempts", fmt.Sprintf("%d, which ended %s; the last %d follow",
			s.Attempts.Count, strings.Join(ends, ", "), len(s.Attempts.Items)))
	}
	for _, attempt := range s.Attempts.Items {
		d.section(fmt.Sprint("Attempt ", attempt.Number), func() {
			d.attempt(attempt, logs[attempt], now)
			d.field("Console", consoles[attempt]...)
		})
	}
	if final := s.Fold.State.Final; final != nil {
		d.field("Finished", fmt.Sprintf("%s, after %s, as %s",
			date(s.FinishedAt), took(s.Created.Time, s.FinishedAt), joinDetails(string(final.Phase), final.Reason, final.Message)))
	}
	if !s.Deletion.Time.IsZero() {
		d.field("Deletion Asked", asked(s.Deletion))
	}
	d.time("Deleted", metav1.NewTime(s.DeletedAt))
	d.time("Expired", metav1.NewTime(s.ExpiredAt))
	d.field("Cost", storyCost(s))
}

func asked(request audit.Request) string { return date(request.Time) + ", by " + request.By }

func storyCost(s *audit.Story) string {
	total, whole := s.Cost()
	switch {
	case s.Fold.State.SharesNode():
		return "nothing, as a daemon pod"
	case !whole && total.Millis == 0:
		return costAbsent
	case !whole:
		return costOf(total) + ", without the cells that are in an absent archive"
	case s.Attempts.Omitted() > 0:
		return fmt.Sprintf("%s, for the last %d attempts; cellactor audit cost has them all", costOf(total), len(s.Attempts.Items))
	}
	return costOf(total)
}

const costAbsent = "unknown, without the archive that has the cell, or the right to read nodes"

func costOf(usage ledger.Usage) string {
	switch {
	case usage.Millis == 0:
		return "no cell time"
	case usage.UnpricedMillis == usage.Millis:
		return cellTime(usage.Millis) + " of cell time, at an unknown price"
	}
	return price(usage) + " for " + cellTime(usage.Millis) + " of cell time"
}

func (d *description) attempt(a *audit.Attempt, log []string, now time.Time) {
	d.field("Node", nodeOf(a))
	var rows [][]string
	for _, stage := range a.Stages {
		row := []string{string(stage.Name), stage.Began.Local().Format(stageTimeLayout), took(stage.Began, stage.Ended)}
		if stage.Ended.IsZero() {
			row[2] = took(stage.Began, now) + " so far"
		}
		notes := stage.Notes.Lines()
		if len(notes) == 0 {
			rows = append(rows, row)
		}
		for _, note := range notes {
			rows, row = append(rows, append(row, note)), make([]string, len(row))
		}
	}
	d.table("Stages", []string{"Stage", "Began", "Took", "Notes"}, rows)
	var failures []string
	for _, failure := range a.Failures {
		failures = append(failures, describe.Sentence(failure)+":")
		for line := range strings.SplitSeq(failure.Output, "\n") {
			failures = append(failures, "  "+line)
		}
	}
	d.field("Failed Checks", failures...)
	d.field("Blocked", a.Blocked.Lines()...)
	d.field("Exits", a.Exits.Lines()...)
	if end := a.Ended; end != nil && end.Message != "" { // Otherwise the pod's own end says why.
		d.field("Moved", joinDetails(end.Reason, end.Message))
		d.time("Held Back Until", metav1.NewTime(end.RetryAt))
	}
	if a.CellAbsent {
		d.field("Cost", costAbsent)
	} else if a.Cost.Millis > 0 {
		d.field("Cost", costOf(a.Cost))
	}
	if a.Loss != nil {
		d.lostCell(a.Loss, log)
	}
}

const stageTimeLayout = "Jan _2 15:04:05.000"

func nodeOf(a *audit.Attempt) string {
	switch machine := a.Machine; {
	case a.OnHost:
		return a.Claim.Node + ", a host"
	case machine.ID == "":
		return orNone(a.Claim.Node)
	case machine.HourlyPrice > 0:
		return fmt.Sprintf("%s, of type %s, at $%.4f an hour", machine.ID, describe.Shape(machine.Shape), machine.HourlyPrice)
	default:
		return fmt.Sprintf("%s, of type %s", machine.ID, describe.Shape(machine.Shape))
	}
}

func took(from, to time.Time) string { return cellTime(max(0, to.Sub(from).Milliseconds())) }

func (d *description) namesakes(pod *corev1.Pod, all []audit.Namesake) {
	at := slices.IndexFunc(all, func(n audit.Namesake) bool { return n.UID == string(pod.UID) })
	list := func(heading string, shown []audit.Namesake, count int) {
		var rows [][]string
		for _, n := range shown {
			if n.CreatedAt.IsZero() {
				rows = append(rows, []string{n.UID, "<archived>"})
			} else {
				rows = append(rows, []string{n.UID, date(n.CreatedAt), orNone(string(n.Phase))})
			}
		}
		if count > len(shown) {
			heading += fmt.Sprintf(" (the nearest %d of %d)", len(shown), count)
		}
		d.table(heading, []string{"UID", "Created", "Outcome"}, rows)
	}
	earlier, later := all[:max(at, 0)], all[at+1:]
	list("Earlier Pods of This Name", earlier[max(0, len(earlier)-maxNamesakes):], len(earlier))
	list("Later Pods of This Name", later[:min(len(later), maxNamesakes)], len(later))
	if len(all) > 1 {
		fmt.Fprintf(&d.text, "  To see one: cellactor describe pod %s -n %s --uid UID\n", printable(pod.Name), printable(pod.Namespace))
	}
}
