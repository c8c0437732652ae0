package twin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/podspec"
)

func statusesOf(status *corev1.PodStatus) (all []*corev1.ContainerStatus) {
	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range statuses {
			all = append(all, &statuses[i])
		}
	}
	return all
}

// statusOf gives the twin's status as the cluster is to see it.
func (o Owner) statusOf(twin *corev1.Pod) corev1.PodStatus {
	status := *twin.Status.DeepCopy()
	status.Message = o.Plain(status.Message)
	moving := client.PodStage(twin) == commands.StageReleasing && !isFinished(twin)
	for _, c := range statusesOf(&status) {
		if moving && c.State.Terminated != nil {
			c.State, c.LastTerminationState = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}, c.State
		}
		if c.State.Waiting != nil {
			c.State.Waiting.Message = o.Plain(c.State.Waiting.Message)
		}
	}
	return status
}

// waiting is the status of a pod that has no twin.
func waiting(pod *corev1.Pod, reason, message string) corev1.PodStatus {
	statuses := func(containers []corev1.Container) (all []corev1.ContainerStatus) {
		for _, c := range containers {
			state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: cmp.Or(reason, "ContainerCreating")}}
			all = append(all, corev1.ContainerStatus{Name: c.Name, Image: c.Image, Started: new(false), State: state})
		}
		return all
	}
	return corev1.PodStatus{
		Phase: corev1.PodPending, Reason: reason, Message: message,
		InitContainerStatuses: statuses(pod.Spec.InitContainers), ContainerStatuses: statuses(pod.Spec.Containers),
	}
}

// hold keeps a mark that says that the pod may have been sent, since it still may have.
func (f Facts) hold(reason, message string) Step {
	next := newMark(held, reason, "")
	if m := markOf(f.Pod); m.Status == sending || m.Status == accepted {
		next = m
	}
	return f.warn(waiting(f.Pod, reason, message), next)
}

// end fails a pod whose twin cannot be asked, and marks its running containers as a kubelet does those it has lost.
func (f Facts) end(reason, message string) Step {
	if isFinished(f.Pod) {
		return Step{}
	}
	status := *f.Pod.Status.DeepCopy()
	status.Phase, status.Reason, status.Message = corev1.PodFailed, reason, message
	for _, c := range statusesOf(&status) {
		if running := c.State.Running; running != nil {
			c.Ready, c.Started = false, new(false)
			c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: 137, Reason: "ContainerStatusUnknown", Message: "The container was still running when it was last heard of",
				StartedAt: running.StartedAt, FinishedAt: metav1.NewTime(f.Now), ContainerID: c.ContainerID,
			}}
		}
	}
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type != corev1.PodInitialized })
	step := f.write(status, newMark(held, reason, ""))
	step.Warning = reason == ReasonNotFound
	return step
}

func (f Facts) warn(status corev1.PodStatus, m mark) Step {
	step := f.write(status, m)
	step.Warning = f.Pod.Status.Reason != status.Reason || f.Pod.Status.Message != status.Message
	return step
}

// write lays what a kubelet reports over what others have put in the pod's status.
func (f Facts) write(own corev1.PodStatus, m mark) Step {
	pod, status := f.Pod, f.Pod.Status.DeepCopy()
	if own.Phase != corev1.PodUnknown { // Kubernetes no longer uses it. The pod is not Ready, and says why.
		status.Phase = own.Phase
	}
	status.Reason, status.Message, status.ObservedGeneration = own.Reason, own.Message, pod.Generation
	status.StartTime = cmp.Or(status.StartTime, own.StartTime)
	status.HostIP, status.HostIPs, status.PodIP, status.PodIPs = own.HostIP, own.HostIPs, own.PodIP, own.PodIPs
	status.InitContainerStatuses, status.ContainerStatuses = own.InitContainerStatuses, own.ContainerStatuses
	keepEnded(pod, status)
	status.EphemeralContainerStatuses = refuseEphemeral(pod)
	for _, c := range append(conditionsOf(pod, own), corev1.PodCondition(m)) {
		setCondition(status, c, f.Now)
	}
	if equality.Semantic.DeepEqual(status, &pod.Status) {
		return Step{}
	}
	return Step{Status: status}
}

// keepEnded leaves a container terminated where the API server insists, although
// it runs again on another cell.
func keepEnded(pod *corev1.Pod, status *corev1.PodStatus) {
	policy, specs, now := pod.Spec.RestartPolicy, podspec.Containers(pod), statusesOf(status)
	for _, old := range statusesOf(&pod.Status) {
		ended := old.State.Terminated
		sidecar := slices.ContainsFunc(specs, func(c corev1.Container) bool { return c.Name == old.Name && podspec.IsSidecar(c) })
		if ended == nil || sidecar || policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && ended.ExitCode != 0 {
			continue
		}
		if i := slices.IndexFunc(now, func(c *corev1.ContainerStatus) bool { return c.Name == old.Name }); i >= 0 && now[i].State.Terminated == nil {
			*now[i] = *old
		}
	}
}

func refuseEphemeral(pod *corev1.Pod) (statuses []corev1.ContainerStatus) {
	for _, c := range pod.Spec.EphemeralContainers {
		state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: ReasonRefused, Message: "containers cannot be added to a pod on a cell; use kubectl exec"}}
		statuses = append(statuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: state})
	}
	return statuses
}

// conditionsOf gives the four that a kubelet owns, whether or not a cell has reported them yet.
func conditionsOf(pod *corev1.Pod, own corev1.PodStatus) (conditions []corev1.PodCondition) {
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		c := conditionOf(own.Conditions, kind)
		switch {
		case c.Status == "" && kind == corev1.PodInitialized && len(pod.Spec.InitContainers) == 0:
			c.Status = corev1.ConditionTrue
		case c.Status == "":
			c.Status = corev1.ConditionFalse
		case c.Status == corev1.ConditionTrue && kind == corev1.PodReady:
			c = gated(pod, c)
		}
		conditions = append(conditions, c)
	}
	return conditions
}

func gated(pod *corev1.Pod, ready corev1.PodCondition) corev1.PodCondition {
	for _, gate := range pod.Spec.ReadinessGates {
		if conditionOf(pod.Status.Conditions, gate.ConditionType).Status != corev1.ConditionTrue {
			ready.Status, ready.Reason = corev1.ConditionFalse, "ReadinessGatesNotReady"
			ready.Message = fmt.Sprintf("the condition of the readiness gate %q is not True", gate.ConditionType)
		}
	}
	return ready
}

// conditionOf has no status if there is none of the type.
func conditionOf(conditions []corev1.PodCondition, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return conditions[i]
	}
	return corev1.PodCondition{Type: kind}
}

func setCondition(status *corev1.PodStatus, c corev1.PodCondition, now time.Time) {
	c.LastTransitionTime = metav1.NewTime(now)
	i := slices.IndexFunc(status.Conditions, func(old corev1.PodCondition) bool { return old.Type == c.Type })
	if i < 0 {
		status.Conditions = append(status.Conditions, c)
		return
	}
	if old := status.Conditions[i]; old.Status == c.Status {
		c.LastTransitionTime = old.LastTransitionTime
	}
	status.Conditions[i] = c
}
