package ui

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/audit"
)

// listed gives the stage of each pod and node, as get would list them.
func listed(world *audit.World) map[string]string {
	stages := map[string]string{}
	for _, object := range world.Objects(events.KindPod, false) {
		pod := object.(*corev1.Pod)
		stages[string(pod.UID)] = fmt.Sprint(client.PodStage(pod), pod.Status.Phase)
	}
	for _, object := range world.Objects(events.KindNode, false) {
		stages[object.GetName()] = fmt.Sprint(client.NodeStage(object.(*corev1.Node)), corev1.PodPhase(""))
	}
	return stages
}

func shown(changes []change, seq uint64) map[string]string {
	stages := map[string]string{}
	for _, c := range changes {
		name, s := c.lane.UID, c.state.Value()
		if name == "" {
			name = c.lane.Name
		}
		switch {
		case c.Seq > seq:
		case s.gone():
			delete(stages, name)
		default:
			stages[name] = fmt.Sprint(s.Stage, s.Phase)
		}
	}
	return stages
}

func TestTheTimelineIsExactFromItsStart(t *testing.T) {
	r := newRig(t)
	r.live()
	commits := r.commits()
	middle := commits[len(commits)/2]
	for name, c := range map[string]struct {
		since audit.Moment
		limit int
	}{
		"whole":          {limit: DefaultMaxCommits},
		"limited":        {limit: 12},
		"since a commit": {since: audit.Moment{Seq: middle.Seq}, limit: DefaultMaxCommits},
		"since a time":   {since: audit.Moment{Time: middle.Time}, limit: DefaultMaxCommits},
		"since, limited": {since: audit.Moment{Seq: middle.Seq}, limit: 12},
	} {
		t.Run(name, func(t *testing.T) {
			line := newTimeline(c.since, c.limit)
			for _, commit := range commits {
				line.add(commit)
				if len(line.changes)-line.carried > c.limit {
					t.Fatalf("it holds %d changes", len(line.changes))
				}
			}
			line.dropEarly()
			whole := name == "whole"
			if whole != (line.start.Seq == 0) || line.full != (c.limit == 12) || !line.full && line.start.Seq > middle.Seq {
				t.Errorf("it starts at %d, and full is %t", line.start.Seq, line.full)
			}
			world := audit.NewWorld()
			for _, commit := range commits {
				_, err := world.Apply(commit.Commit)
				must(t, err)
				if diff := cmp.Diff(listed(world), shown(line.changes, commit.Seq)); commit.Seq >= line.start.Seq && diff != "" {
					t.Fatalf("at commit %d (-want +got):\n%s", commit.Seq, diff)
				}
			}
			if pods, nodes := line.folds.Pods.Len(), line.folds.Nodes.Len(); pods != 3 || nodes != 1 {
				t.Errorf("it keeps the folds of %d pods and %d nodes", pods, nodes)
			}
		})
	}
}

func TestAnUpdateHasOnlyWhatIsNew(t *testing.T) {
	r := newRig(t)
	r.run(task("shop/web"), commands.StageRunning)
	line := newTimeline(audit.Moment{}, DefaultMaxCommits)
	for _, commit := range r.commits() {
		line.add(commit)
	}
	now := snapshot{start: line.start, changes: line.changes}
	before := snapshot{start: line.start, changes: line.changes[:len(line.changes)-1]}
	if u := updateFrom(&before, now); u.Start != nil || len(u.Lanes) != 0 || len(u.Changes) != 6 {
		t.Errorf("one commit gave %+v", u)
	}
	line.moveStart(len(line.changes) - 1)
	if u := updateFrom(&now, snapshot{start: line.start, changes: line.changes}); u.Start == nil ||
		len(u.Lanes) != 2 || len(u.Changes) != 3*6 {
		t.Errorf("a move of the start gave %+v", u)
	}
}

func TestAnUnreadableCommitQuarantinesOnlyItsPod(t *testing.T) {
	r := newRig(t)
	r.run(task("shop/web"), commands.StageRunning)
	line := newTimeline(audit.Moment{Time: time.Unix(1, 0)}, DefaultMaxCommits)
	for _, commit := range r.commits() {
		line.add(commit)
	}
	for _, name := range []string{"web", "unheard-of"} {
		record := events.Record{Key: events.PodKey("shop", name), Seq: line.last.Seq + 1, Data: []byte(`{"v":2}`)}
		line.add(&audit.Commit{Record: record, Unreadable: errors.New("another format")})
	}
	last := line.changes[len(line.changes)-1]
	if last.lane.Name != "web" || last.state.Value().Reason != "Quarantined" || last.Time < line.start.Time {
		t.Errorf("the last change is %+v of %s", last.state.Value(), last.lane.Name)
	}
}
