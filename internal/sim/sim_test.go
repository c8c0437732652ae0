package sim

import (
	"strings"
	"testing"
)

// make sim runs many more.
func TestSeeds(t *testing.T) {
	if _, failure := RunMany(1, 100); failure != nil {
		t.Fatalf("%s\nseed %d failed: %s", failure.Transcript(), failure.Seed, failure.Violation)
	}
}

func TestASeedGivesTheSameTraceTwice(t *testing.T) {
	distinct := map[string]bool{}
	for seed := range uint64(40) {
		first, second := Run(seed), Run(seed)
		if first.Transcript() != second.Transcript() || first.Steps != second.Steps {
			t.Fatalf("seed %d took %d steps, then %d", seed, first.Steps, second.Steps)
		}
		distinct[first.Transcript()] = strings.Contains(first.Transcript(), "PodCreated")
	}
	if len(distinct) != 40 {
		t.Errorf("40 seeds gave %d different traces", len(distinct))
	}
}

// Another controller carries a launch to its end before the one that ordered it hears of its own commit.
func TestALaunchThatIsFirstSeenClosedIsNotAwaited(t *testing.T) {
	if result := Run(1346); result.Violation != "" {
		t.Fatalf("%s\n%s", result.Transcript(), result.Violation)
	}
}
