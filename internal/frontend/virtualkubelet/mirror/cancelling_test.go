package mirror

import (
	"cmp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
)

func TestACellIsFreedOnlyOnceABatchsDeletionIsOver(t *testing.T) {
	began := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	inPhase := func(phase corev1.PodPhase) *corev1.Pod { return &corev1.Pod{Status: corev1.PodStatus{Phase: phase}} }
	deleted := func(pod *corev1.Pod) *corev1.Pod {
		pod = pod.DeepCopy()
		pod.DeletionTimestamp = &metav1.Time{Time: began}
		return pod
	}
	marked := func(m mark) *corev1.Pod {
		pod := inPhase(corev1.PodPending)
		pod.Status.Conditions = []corev1.PodCondition{corev1.PodCondition(m)}
		return pod
	}
	running, pending := inPhase(corev1.PodRunning), inPhase(corev1.PodPending)
	for name, c := range map[string]struct {
		// then is what the cluster does after it has deleted the pod in question.
		then  func(*Cancelling)
		stage commands.Stage
		after time.Duration
		held  bool
	}{
		"no pod is pending":           {then: func(*Cancelling) {}},
		"a pod is pending":            {then: func(c *Cancelling) { c.Changed("b", nil, pending, began) }, held: true},
		"the twin has no cell":        {then: func(c *Cancelling) { c.Changed("b", nil, pending, began) }, stage: commands.StageWaiting},
		"no further deletion follows": {then: func(c *Cancelling) { c.Changed("b", nil, pending, began) }, after: deletionsPause},
		"a twin waits for a cell": {held: true, then: func(c *Cancelling) {
			c.Changed("b", nil, marked(acceptedMark(commands.StageWaiting, 1)), began)
		}},
		"the pending pod has its cell": {then: func(c *Cancelling) {
			c.Changed("b", nil, marked(acceptedMark(commands.StageStarting, 1)), began)
		}},
		"the pending pod is a DaemonSet's": {then: func(c *Cancelling) {
			c.Changed("b", nil, marked(newMark(held, reasonDaemon, "")), began)
		}},
		"deletions keep coming": {after: deletionsPause, held: true, then: func(c *Cancelling) {
			c.Changed("b", nil, pending, began)
			c.Changed("c", pending, nil, began.Add(time.Second))
			c.Look("c")()
		}},
		"a finished pod is deleted": {after: deletionsPause, then: func(c *Cancelling) {
			c.Changed("b", nil, pending, began)
			c.Changed("c", inPhase(corev1.PodSucceeded), nil, began.Add(time.Second))
		}},
		"a deletion has not reached the controller": {
			then: func(c *Cancelling) { c.Changed("b", pending, deleted(pending), began) }, after: time.Minute, held: true,
		},
		"one from before a restart has not": {
			then: func(c *Cancelling) { c.Changed("b", nil, deleted(pending), began) }, after: time.Minute, held: true,
		},
		"one by force has not": {then: func(c *Cancelling) { c.Vanished("b", began) }, after: time.Minute, held: true},
		"it never does":        {then: func(c *Cancelling) { c.Vanished("b", began) }, after: maxDeletionHold},
		"it came during the last look": {held: true, then: func(c *Cancelling) {
			settled := c.Look("b")
			c.Changed("b", pending, deleted(pending), began)
			settled()
		}},
		"the last pending pod's has": {then: func(c *Cancelling) {
			c.Changed("b", nil, pending, began)
			c.Changed("b", pending, deleted(pending), began)
			c.Look("b")()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var cancelling Cancelling
			cancelling.Changed("a", running, deleted(running), began)
			c.then(&cancelling)
			mirrorPod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
				{Type: commands.StageCondition, Reason: string(cmp.Or(c.stage, commands.StageRunning))},
			}}}
			step := Step{Delete: &commands.Delete{Name: "a"}}
			cancelling.Pace("a", Facts{Holder: mirrorPod, Now: began}, step)
			got := cancelling.Pace("a", Facts{Holder: mirrorPod, Now: began.Add(c.after)}, step)
			if held := got.Delete == nil; held != c.held || held && got.Recheck == 0 {
				t.Errorf("the step is %+v", got)
			}
		})
	}
}
