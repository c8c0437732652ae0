package ui

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/quota"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/kube/usage"
)

// contents are what an object has at one moment, and are too large to keep for every moment. Each kind has its own fields.
type contents struct {
	Trees   []tree  `json:"trees,omitempty"`
	Indexes string  `json:"indexes,omitempty"`
	Runs    *runs   `json:"runs,omitempty"`
	Limits  []limit `json:"limits,omitempty"`
}

func serveContents(w http.ResponseWriter, r *http.Request, from *link, l *lane) {
	found, err := readContents(r.Context(), from.history, l, moment{uint64(numberIn(r, "seq")), numberIn(r, "time")})
	answer(w, found, err)
}

func readContents(ctx context.Context, source archive.Source, l *lane, at moment) (found contents, _ error) {
	var (
		folded    any
		tried     indexes
		scheduled runs
	)
	err := replay(ctx, source, l, at.Seq, func(commit *audit.Commit, seen sight) {
		folded = seen.folded
		for _, event := range commit.Events {
			tried.apply(event)
			scheduled.apply(event)
		}
	})
	switch s := folded.(type) {
	case *pod.State:
		found.Trees = treesOf(s.Files)
	case *job.State:
		found.Indexes = tried.letters(s)
	case *cronjob.State:
		scheduled.plan(s, time.UnixMilli(at.Time))
		found.Runs = &scheduled
	case *quota.State:
		found.Limits = limitsOf(s)
	}
	return found, err
}

// A limit is one resource of a quota. Share is the part of it that is used.
type limit struct {
	Name  string  `json:"name"`
	Used  string  `json:"used"`
	Hard  string  `json:"hard"`
	Share float64 `json:"share"`
}

func limitsOf(s *quota.State) (limits []limit) {
	total := s.Used()
	for _, name := range slices.Sorted(maps.Keys(s.Quota.Spec.Hard)) {
		used, hard := usage.Amount(total, name), s.Quota.Spec.Hard[name]
		next := limit{Name: string(name), Used: usage.Text(name, used), Hard: usage.Text(name, hard), Share: 1}
		if used.Cmp(hard) < 0 {
			next.Share = used.AsApproximateFloat64() / hard.AsApproximateFloat64()
		}
		limits = append(limits, next)
	}
	return limits
}
