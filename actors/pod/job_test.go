package pod

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

func TestAKeptPodTellsItsJobWhatTheKeepWillCost(t *testing.T) {
	s := State{Pod: &corev1.Pod{}, Job: &events.JobTry{}, Final: &events.PodFinished{Phase: corev1.PodFailed}, Dollars: 1}
	s.Attempt = Attempt{Claim: events.Claim{Attempt: 1}, BoundAt: rulestest.Start, KeptUntil: rulestest.Start.Add(2 * time.Hour)}
	s.Attempt.HourlyPrice = 3
	if end := s.tellJob()[0].Message.(protocol.PodNews).End; end.Dollars != 7 {
		t.Errorf("got $%v", end.Dollars)
	}
	s.Attempt.Ended = &events.AttemptEnded{}
	if owed := s.tellJob(); len(owed) > 0 {
		t.Errorf("while it gives its cell back, it owes %+v", owed)
	}
}
