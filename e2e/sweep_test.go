//go:build e2e && linux

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestTheSweepExampleLeavesOneResultForEachIndexThoughTheControllerIsKilled(t *testing.T) {
	const indexes, kills = 12, 8
	onSite(t, func(s *site) {
		s.loadManualsImages(string(s.data))
		r := s.newReader()
		r.up()
		r.run("apply", "-f", "examples/sweep.yaml").ok()
		random := rand.New(rand.NewPCG(1, 1))
		for range kills {
			// A pod takes about twenty commits, so the kills fall all over the sweep.
			last, finished := len(r.log())+random.IntN(40), 0
			until(r, func() error {
				commits := r.log()
				finished = len(factsOf[events.JobFinished](commits))
				if len(commits) < last && finished < 2 {
					return fmt.Errorf("the log has stopped at %d commits", len(commits))
				}
				return nil
			})
			r.controller.kill()
			r.up()
		}
		r.follow(usage(r, "sweep.yaml"), succeeds, prints("12 results add up to 506"), succeeds)

		results, err := filepath.Glob(filepath.Join(r.home, "results", "*", "*", "*"))
		testbed.Must(r, err)
		equal(r, "the results", len(results), indexes)
		for index := range indexes {
			square, err := os.ReadFile(filepath.Join(r.home, "results", fmt.Sprint(index), "out", "square"))
			testbed.Must(r, err)
			equal(r, "a result", string(square), fmt.Sprintln(index*index))
		}
		commits := r.log()
		equal(r, "the pods", len(factsOf[events.PodCreated](commits)), indexes+1)
		equal(r, "the starts", len(factsOf[events.StartAuthorized](commits)), indexes+1)
		equal(r, "the saved artifacts", len(factsOf[events.ArtifactSaved](commits)), indexes)
		r.run("audit", "verify").ok()

		r.follow(usage(r, "nightly.yaml"), prints("nightly created"), prints("trial created"), succeeds, prints("the report of 2"))
	})
}

func factsOf[E events.Event](commits []events.Commit) (facts []E) {
	for _, commit := range commits {
		for _, event := range commit.Events {
			if fact, is := event.(E); is {
				facts = append(facts, fact)
			}
		}
	}
	return facts
}
