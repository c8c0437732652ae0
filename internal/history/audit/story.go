package audit

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// A story keeps only the latest attempts and updates, since each attempt costs a read of its cell's history.
const (
	maxAttempts = 10
	maxUpdates  = 5
)

// A Story is the life of one pod.
type Story struct {
	// Fold is the pod as of its last commit, or of the last before a gap in the history.
	Fold entity.Fold[pod.State]
	// Created and Deletion say who asked, and when.
	Created, Deletion Request
	Updates           Latest[Update]
	Attempts          Latest[*Attempt]
	// Ends counts the attempts by the reason why they ended.
	Ends                             map[string]int
	FinishedAt, DeletedAt, ExpiredAt time.Time
	Trail                            Trail
}

// A Request is what somebody asked for.
type Request struct {
	By   string
	Time time.Time
}

// An Update is a change of the manifest. Relabelled is as in events.PodUpdated.
type Update struct {
	Request
	Relabelled map[string]*string
}

// A Namesake is one of the pods that have had a name. If the pod is in an absent archive, only its UID is known.
type Namesake struct {
	UID       string
	CreatedAt time.Time
	// Phase is empty until it is final.
	Phase corev1.PodPhase
}

// ReadStory gives the story of the pod with a UID or, if uid is empty, of the latest pod of that name. The
// story is nil if the source lacks that pod's creation. namesakes has every pod of the name, the oldest first.
func ReadStory(
	ctx context.Context, source archive.Source, key events.Key, uid string, now time.Time,
) (story *Story, namesakes []Namesake, err error) {
	err = readEntity(ctx, source, key, func(commit events.Commit) {
		for _, event := range commit.Events {
			namesakes = noteNamesake(namesakes, event, commit)
			if _, created := event.(events.PodCreated); created && (uid == "" || uid == commit.UID) {
				story = &Story{Fold: entity.Fold[pod.State]{Key: key, Seq: commit.Prev}, Ends: map[string]int{}}
				story.apply(commit)
				return
			}
		}
		if story != nil && commit.UID == story.Fold.State.UID() {
			story.apply(commit)
		}
	})
	if err != nil || story == nil || uid == "" && story.Fold.State.UID() != namesakes[len(namesakes)-1].UID {
		return nil, namesakes, err
	}
	cells, ctx := errgroup.WithContext(ctx)
	for _, attempt := range story.Attempts.Items {
		// A host costs nothing, and its history may be as long as the log.
		if attempt.Claim.Node != "" && !attempt.OnHost {
			cells.Go(func() error { return attempt.readCell(ctx, source, now) })
		}
	}
	return story, namesakes, cells.Wait()
}

func noteNamesake(namesakes []Namesake, event events.Event, in events.Commit) []Namesake {
	switch e := event.(type) {
	case events.PodCreated:
		return append(namesakes, Namesake{UID: in.UID, CreatedAt: in.Time})
	case events.PodFinished:
		if last := len(namesakes) - 1; last >= 0 && namesakes[last].UID == in.UID {
			namesakes[last].Phase = e.Phase
		}
	case events.Archived:
		return mergeNamesakes(namesakes, e.UIDs)
	}
	return namesakes
}

// mergeNamesakes adds the pods that only a tombstone tells of. A tombstone has the latest UIDs, in order.
func mergeNamesakes(known []Namesake, uids []string) []Namesake {
	listed := make(map[string]Namesake, len(uids))
	for _, uid := range uids {
		listed[uid] = Namesake{UID: uid}
	}
	merged := slices.DeleteFunc(known, func(n Namesake) bool {
		_, isListed := listed[n.UID]
		if isListed {
			listed[n.UID] = n
		}
		return isListed
	})
	for _, uid := range uids {
		merged = append(merged, listed[uid])
	}
	return merged
}

func (s *Story) apply(commit events.Commit) {
	s.Trail.add(commit)
	next := s.Fold.ApplyCommit(pod.Rules{}, commit)
	if s.Fold.State.Deleted || next.Quarantine != "" || next.State.Pod == nil {
		return // Only tombstones follow the pod's end, and commits after a gap cannot be folded.
	}
	s.Fold = next
	request := Request{By: commit.By, Time: commit.Time}
	for _, event := range commit.Events {
		switch e := event.(type) {
		case events.PodCreated:
			s.Created = request
			s.beginAttempt(commit.Time)
		case events.PodUpdated:
			s.Updates.add(Update{request, e.Relabelled}, maxUpdates)
		case events.DeletionRequested:
			if s.Deletion.Time.IsZero() {
				s.Deletion = request
			}
		case events.PodFinished:
			s.FinishedAt = commit.Time
		case events.AttemptEnded:
			s.Ends[e.Reason]++
		case events.PodDeleted:
			s.DeletedAt = commit.Time
		case events.PodExpired:
			s.ExpiredAt = commit.Time
		}
		if s.Attempts.Count > 0 {
			s.attempt().apply(event)
		}
		if _, unbound := event.(events.Unbound); unbound && next.State.Final == nil {
			s.attempt().endStage(commit.Time)
			s.beginAttempt(commit.Time)
		}
	}
	s.attempt().enter(next.State.Stage(), commit.Time)
}

func (s *Story) attempt() *Attempt { return s.Attempts.Items[len(s.Attempts.Items)-1] }

func (s *Story) beginAttempt(at time.Time) {
	s.Attempts.add(&Attempt{Number: s.Attempts.Count + 1, asked: at, containers: map[string]sighting{}}, maxAttempts)
}

// Cost sums the attempts that the story has kept. whole is false if the cell of any attempt is in an absent archive.
func (s *Story) Cost() (total ledger.Usage, whole bool) {
	whole = true
	for _, attempt := range s.Attempts.Items {
		total = total.Plus(attempt.Cost)
		whole = whole && !attempt.CellAbsent
	}
	return total, whole
}

// Object gives the pod as the story last has it.
func (s Story) Object() *corev1.Pod { return new(pod.Object(s.Fold)) }
