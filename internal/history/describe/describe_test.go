package describe

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
)

func TestEveryEventHasASentenceOfItsOwn(t *testing.T) {
	tellers := map[string]string{}
	for _, event := range events.All() {
		name, sentence := events.TypeOf(event), Sentence(event)
		if sentence == Sentence(events.Unknown{Type: name}) || strings.Contains(sentence, "%!") {
			t.Errorf("%s is told as %q", name, sentence)
		}
		if other, taken := tellers[sentence]; taken {
			t.Errorf("%s and %s are both told as %q", name, other, sentence)
		}
		tellers[sentence] = name
	}
}

func TestSentencesCarryTheDetails(t *testing.T) {
	for want, event := range map[string]events.Event{
		"Finished as Succeeded": events.PodFinished{Phase: corev1.PodSucceeded},
		"Closed the exec of ann with exit code 0; session x": events.SessionClosed{
			ID: "x", Kind: events.SessionExec, User: "ann", SessionEnd: events.SessionEnd{ExitCode: new(int32)},
		},
		"Closed the port-forward of ann: the pod ended; session x": events.SessionClosed{
			ID: "x", Kind: events.SessionPortForward, User: "ann", SessionEnd: events.SessionEnd{Reason: events.SessionPodEnded},
		},
		"Denied a request: delete pod web in namespace ci; 7 more denials are left out": events.CommandDenied{
			Verb: "delete", Kind: "pod", Namespace: "ci", Name: "web", Omitted: 7,
		},
		"Bound to node n":  events.Bound{Node: "n"},
		"Gave back node n": events.Unbound{Node: "n"},
		"Ended its attempt, to move to a free node: CellLost: gone": events.AttemptEnded{Reason: "CellLost", Message: "gone"},
		"Granted its main slot to pod a/b at epoch 0; silence never ends it": events.SlotClaimed{
			Claim: events.Claim{Slot: "main", Namespace: "a", Pod: "b"}, PatienceSeconds: new(int64),
		},
		"Waiting for a node: Limit: none free": events.PodWaiting{Reason: "Limit", Message: "none free"},
		`Dispatch failed at the step "start" (2 in a row): no disk; will try again at 2030-01-02T03:04:05Z`: events.DispatchFailed{
			Step: "start", Failures: 2, Message: "no disk", RetryAt: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
		},
		"Reported Running: a exited with code 7 (Error) after restart 1, b is waiting (ErrImagePull: no such tag)": events.StatusReported{
			Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
				{Name: "a", RestartCount: 1, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 7, Reason: "Error"}}},
				{Name: "b", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "no such tag"}}},
			}},
		},
	} {
		if got := Sentence(event); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
