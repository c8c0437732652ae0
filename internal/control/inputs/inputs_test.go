package inputs_test

import (
	"testing"

	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/inputs"
)

func TestOnlyWhatAPodAlreadyWaitsForIsNoNews(t *testing.T) {
	known := protocol.ChooseInputs{Waiting: "known"}
	for want, answers := range map[bool][]protocol.InputsAnswer{
		true:  {{}, {Waiting: "other"}, {Impossible: "other"}},
		false: {{Waiting: "known"}, {Impossible: "known"}},
	} {
		for _, answer := range answers {
			if inputs.IsNews(answer, known) != want {
				t.Errorf("IsNews(%+v) is not %v", answer, want)
			}
		}
	}
}
