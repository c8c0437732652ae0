package mirror

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
)

func debugged(t *testing.T) Facts {
	f := shown(t, commands.StageRunning, running)
	shell := parse[corev1.EphemeralContainer](t, `{name: shell, image: busybox, targetContainerName: main}`)
	f.Pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{*shell}
	return f
}

func TestAnEphemeralContainerIsSentOnceAndEndsWithItsCell(t *testing.T) {
	f := debugged(t)
	step := decide(t, f)
	same(t, "its target", step.Debug.Container.TargetContainerName, "main")
	f.Pod.Status, f.Mirror.Spec.EphemeralContainers = *step.Status, []corev1.EphemeralContainer{step.Debug.Container}
	f.report(t, commands.StageRunning, `{phase: Running, ephemeralContainerStatuses: [{name: shell, state: {running: {}}}]}`)
	step = decide(t, f)
	same(t, "whether anything more is sent", step.Debug != nil || step.Update != nil, false)
	same(t, "whether it runs", step.Status.EphemeralContainerStatuses[0].State.Running != nil, true)

	f.Pod.Status = *step.Status
	f.report(t, commands.StageWaiting, pending)
	same(t, "whether it has ended after a move", decide(t, f).Status.EphemeralContainerStatuses[0].State.Terminated != nil, true)
}

func TestARefusedEphemeralContainerSaysWhyAndIsNotSentAgain(t *testing.T) {
	f := debugged(t)
	f.Pod.Status = *DebugRefused(f.Pod, decide(t, f), commands.Refuse(commands.Invalid, "not here")).Status
	same(t, "the message", f.Pod.Status.EphemeralContainerStatuses[0].State.Waiting.Message, "not here")
	same(t, "the next step", decide(t, f), Step{})
}
