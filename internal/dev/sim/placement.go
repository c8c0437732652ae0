package sim

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/kube/placement"
)

// The rules of placement once more, for the few kinds of pod that are simulated, so
// that the checks do not rest on the product's.

func milliCPUOf(pod *corev1.Pod) int64 {
	return pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
}

func mayBeOnHosts(pod *corev1.Pod) bool {
	return pod.Annotations["cellactor/launch-type"] == "" && pod.Annotations["cellactor/cloud-route"] == ""
}

// admits reports whether a pod may be put on a node.
func admits(node placement.Node, spec corev1.PodSpec, daemon bool) bool {
	return selects(spec, node) && !expels(node, spec, daemon) && !repels(node, spec, corev1.TaintEffectNoSchedule, daemon)
}

func selects(spec corev1.PodSpec, node placement.Node) bool {
	pool := spec.NodeSelector[poolLabel]
	return pool == "" || pool == node.Labels[poolLabel]
}

// expels reports whether a pod must leave a node for a taint, sooner or later.
func expels(node placement.Node, spec corev1.PodSpec, daemon bool) bool {
	return repels(node, spec, corev1.TaintEffectNoExecute, daemon)
}

func repels(node placement.Node, spec corev1.PodSpec, effect corev1.TaintEffect, daemon bool) bool {
	return slices.ContainsFunc(node.Taints, func(taint corev1.Taint) bool { return taint.Effect == effect }) &&
		!slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Effect == "" || t.Effect == effect) && (t.TolerationSeconds == nil || daemon)
		})
}
