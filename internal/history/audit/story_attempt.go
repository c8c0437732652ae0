package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/describe"
	"github.com/cellactor/cellactor/internal/history/ledger"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// An Attempt runs from when a pod began to wait for a node until it had given that back.
type Attempt struct {
	Number int
	// Claim is zero if no node was chosen.
	Claim  events.Claim
	OnHost bool
	Stages []Stage
	Exits  Notes
	// Failures has the last failure of each probe and hook that has had one.
	Failures []events.CheckFailed
	// Blocked is what its network rules have stopped.
	Blocked events.TrafficBlocked
	Ended   *events.AttemptEnded
	// Machine is zero on a host. With CellAbsent it has at most what a tombstone holds, and Cost is not known.
	Machine    events.Machine
	CellAbsent bool
	Cost       ledger.Usage
	// Loss is set if the cell was lost before the attempt was over.
	Loss *events.NodeEnding

	asked      time.Time
	price      float64
	containers map[string]sighting
}

// A Stage is a stage that an attempt went through.
type Stage struct {
	Name commands.Stage
	// Ended is zero while it lasts.
	Began, Ended time.Time
	// Notes say what held it up.
	Notes Notes
}

// A sighting is what has been noted of a container, which later reports repeat.
type sighting struct {
	endedRuns  []string
	waitingFor string
}

func (a *Attempt) apply(event events.Event) {
	switch e := event.(type) {
	case events.NodeChosen:
		a.Claim, a.OnHost, a.price = e.Claim, e.Host, e.HourlyPrice
	case events.PodWaiting:
		if e.Reason != protocol.ReasonWaitingForCell {
			a.note(e.Reason, strings.TrimSuffix(e.Reason+": "+e.Message, ": "))
		}
	case events.DispatchFailed, events.ContactLost, events.ContactRestored, events.EvictionRequested, events.CellKept, events.KeepEnded:
		a.note(events.TypeOf(e), describe.Sentence(e))
	case events.ArtifactMissing:
		a.note(e.Container+":"+e.Path, describe.Sentence(e))
	case events.ImagePulled:
		a.note(e.Container+"/pulled", describe.Sentence(e))
	case events.CheckFailed:
		a.Failures = append(slices.DeleteFunc(a.Failures, e.SameCheck), e)
	case events.TrafficBlocked:
		a.Blocked = e
	case events.StatusReported:
		for _, container := range podspec.Statuses(e.Status) {
			a.observe(container)
		}
	case events.AttemptEnded:
		a.Ended = &e
	}
}

func (a *Attempt) observe(c corev1.ContainerStatus) {
	before, now := a.containers[c.Name], sighting{}
	for _, state := range []corev1.ContainerState{c.LastTerminationState, c.State} {
		if state.Terminated == nil || slices.Contains(now.endedRuns, state.Terminated.ContainerID) {
			continue
		}
		now.endedRuns = append(now.endedRuns, state.Terminated.ContainerID)
		if !slices.Contains(before.endedRuns, state.Terminated.ContainerID) {
			exit := c.Name + " " + describe.ContainerState(state)
			a.Exits.add(exit, exit)
		}
	}
	// A container that merely waits its turn has no message.
	if waiting := c.State.Waiting; waiting != nil && waiting.Message != "" {
		if now.waitingFor = waiting.Reason; now.waitingFor != before.waitingFor {
			a.note(c.Name+"/"+waiting.Reason, c.Name+" "+describe.ContainerState(c.State))
		}
	}
	a.containers[c.Name] = now
}

func (a *Attempt) note(topic, text string) {
	if len(a.Stages) > 0 {
		a.Stages[len(a.Stages)-1].Notes.add(topic, text)
	}
}

func (a *Attempt) enter(stage commands.Stage, at time.Time) {
	if len(a.Stages) > 0 && a.Stages[len(a.Stages)-1].Name == stage {
		return
	}
	a.endStage(at)
	if stage != commands.StageFinished && stage != commands.StageDeleted {
		a.Stages = append(a.Stages, Stage{Name: stage, Began: at})
	}
}

func (a *Attempt) endStage(at time.Time) {
	if last := len(a.Stages) - 1; last >= 0 && a.Stages[last].Ended.IsZero() {
		a.Stages[last].Ended = at
	}
}

func (a *Attempt) readCell(ctx context.Context, source archive.Source, now time.Time) error {
	var (
		cell     ledger.Cell
		ending   *events.NodeEnding
		archived bool
	)
	err := readEntity(ctx, source, events.NodeKey(a.Claim.Node), func(commit events.Commit) {
		for _, event := range commit.Events {
			switch e := event.(type) {
			case events.NodeRegistered:
				a.Machine = e.Machine
			case events.Archived:
				a.Machine, ending, archived = e.Machine, cmp.Or(ending, e.Ending), true
			case events.NodeEnding:
				ending = cmp.Or(ending, &e)
				if e.LastSigns != nil && !a.overBy(commit.Time) {
					a.Loss = &e
				}
			}
			cell.Apply(event, commit.Time)
		}
	})
	if commands.CodeOf(err) == commands.Forbidden { // A confined user may not read a cell's history.
		err = nil
	}
	a.CellAbsent = cell.Registered == 0 || archived && cell.Terminated == 0
	if a.CellAbsent && ending != nil && ending.LastSigns != nil {
		a.Loss = ending
	}
	if !a.CellAbsent && cell.Holder == a.Claim {
		cell.Asked, cell.PodPrice = a.asked.UnixMilli(), a.price
		a.Cost = ledger.PaidBy(a.Claim.UID, cell.Charges(a.Claim.Node, now, false))
	}
	return err
}

func (a *Attempt) overBy(moment time.Time) bool {
	last := len(a.Stages) - 1
	return last >= 0 && !a.Stages[last].Ended.IsZero() && a.Stages[last].Ended.Before(moment)
}

const maxNotes = 8

// Notes keep only the latest text on each topic, so a crash loop takes a line or two.
type Notes struct{ Latest[Note] }

// A Note is the latest text on a topic, with the number of times that the topic came up.
type Note struct {
	topic, text string
	times       int
}

func (n *Notes) add(topic, text string) {
	if at := slices.IndexFunc(n.Items, func(note Note) bool { return note.topic == topic }); at >= 0 {
		n.Items[at] = Note{topic, text, n.Items[at].times + 1}
	} else {
		n.Latest.add(Note{topic, text, 1}, maxNotes)
	}
}

// Lines gives the notes as text. Users' text in them is not escaped.
func (n Notes) Lines() (lines []string) {
	if n.Omitted() > 0 {
		lines = append(lines, fmt.Sprintf("(%d earlier are left out)", n.Omitted()))
	}
	for _, note := range n.Items {
		if note.times > 1 {
			note.text += fmt.Sprintf(", %d times", note.times)
		}
		lines = append(lines, note.text)
	}
	return lines
}
