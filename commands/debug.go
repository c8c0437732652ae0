package commands

import corev1 "k8s.io/api/core/v1"

// DebugPod takes a Debug, and adds an ephemeral container to a pod that runs or whose cell is kept.
const DebugPod = "cell.cmd.pod.debug"

// A Debug names a pod, and the container to add. The UID, if set, must be the pod's.
type Debug struct {
	Namespace string                    `json:"namespace,omitempty"`
	Name      string                    `json:"name"`
	UID       string                    `json:"uid,omitempty"`
	Container corev1.EphemeralContainer `json:"container"`
}

// EphemeralStates gives what PodState.Ephemeral has for a pod's status.
func EphemeralStates(status corev1.PodStatus) map[string]string {
	if len(status.EphemeralContainerStatuses) == 0 {
		return nil
	}
	states := map[string]string{}
	for _, c := range status.EphemeralContainerStatuses {
		switch state := c.State; {
		case state.Terminated != nil:
			states[c.Name] = "Terminated"
		case state.Waiting != nil:
			states[c.Name] = state.Waiting.Reason
		default:
			states[c.Name] = "Running"
		}
	}
	return states
}
