package view

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/shell"
)

// Node gives a node as a v1 Node.
func Node(fold shell.Fold[node.State]) corev1.Node {
	s, state := fold.State, NodeState(fold)
	object := corev1.Node{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{
			Name:              fold.Key.Name,
			ResourceVersion:   strconv.FormatUint(fold.Seq, 10),
			CreationTimestamp: metav1.NewTime(s.RegisteredAt),
			Labels: map[string]string{
				corev1.LabelHostname:           fold.Key.Name,
				corev1.LabelOSStable:           "linux",
				corev1.LabelInstanceTypeStable: s.Machine.InstanceType,
				"cellactor/provider":           s.Machine.Provider,
			},
			Annotations: map[string]string{"cellactor/launch": s.Machine.Launch},
		},
		Spec: corev1.NodeSpec{ProviderID: s.Machine.Provider + "://" + s.Machine.ID, Unschedulable: s.Ending != nil},
		Status: corev1.NodeStatus{
			Capacity:    s.Info.Capacity,
			Allocatable: s.Info.Capacity,
			NodeInfo:    corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: s.Info.Architecture, KubeletVersion: s.Info.AgentVersion},
			Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: state.Ready, Reason: state.Reason, Message: nodeMessage(fold), LastTransitionTime: metav1.NewTime(s.ReadinessAt)},
				{Type: commands.StageCondition, Status: corev1.ConditionTrue, Reason: string(state.Stage)},
			},
		},
	}
	if s.Info.Architecture != "" {
		object.Labels[corev1.LabelArchStable] = s.Info.Architecture
	}
	if s.Machine.Zone != "" {
		object.Labels[corev1.LabelTopologyZone] = s.Machine.Zone
		object.Labels["cellactor/launch-type"] = string(cmp.Or(s.Machine.Market, "on-demand"))
	}
	if s.Machine.HourlyPrice > 0 {
		object.Annotations["cellactor/hourly-price"] = strconv.FormatFloat(s.Machine.HourlyPrice, 'f', -1, 64)
	}
	if s.Info.AgentPID != 0 {
		object.Annotations["cellactor/agent-pid"] = strconv.Itoa(s.Info.AgentPID)
	}
	if state.Pod != "" {
		object.Annotations["cellactor/pod"] = state.Pod
	}
	if s.Info.Address != "" {
		object.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: s.Info.Address}}
	}
	return object
}

// NodeState gives the state message of a node.
func NodeState(fold shell.Fold[node.State]) commands.NodeState {
	s := fold.State
	state := commands.NodeState{
		Name: fold.Key.Name, Provider: s.Machine.Provider, Stage: s.Stage(),
		Ready: s.Readiness.Ready, Reason: s.Readiness.Reason, Seq: fold.Seq, Time: fold.Time,
	}
	switch {
	case fold.Quarantine != "":
		state.Ready, state.Reason = corev1.ConditionUnknown, reasonQuarantined
	case s.Ending != nil:
		state.Ready, state.Reason = corev1.ConditionFalse, s.Ending.Reason
	case state.Ready == "":
		state.Ready, state.Reason = corev1.ConditionUnknown, string(commands.StageBooting)
	}
	if holder := s.Slot.Holder; holder != nil {
		state.Pod = holder.Namespace + "/" + holder.Pod
	}
	return state
}

func nodeMessage(fold shell.Fold[node.State]) string {
	switch {
	case fold.Quarantine != "":
		return fold.Quarantine
	case fold.State.Ending != nil:
		return fold.State.Ending.Message
	}
	return fold.State.Readiness.Message
}
