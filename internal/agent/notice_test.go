package agent

import (
	"testing"
	"time"
)

func TestANoticeLeavesHalfOfItsTimeForArtifacts(t *testing.T) {
	for slot, want := range map[Slot]time.Duration{
		{GraceSeconds: 600}:                     100 * time.Second,
		{GraceSeconds: 600, HasArtifacts: true}: 50 * time.Second,
		{GraceSeconds: 30, HasArtifacts: true}:  30 * time.Second,
	} {
		if got := slot.graceWithin(100 * time.Second); got != want {
			t.Errorf("%+v gets %s, want %s", slot, got, want)
		}
	}
}
