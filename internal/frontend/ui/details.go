package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// details are what the page says of the selected object, beyond its state.
type details struct {
	Message    string      `json:"message,omitempty"`
	Facts      []fact      `json:"facts,omitempty"`
	Containers []container `json:"containers,omitempty"`
}

type fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type container struct {
	Name  string `json:"name"`
	Image string `json:"image"`
	State string `json:"state"`
	Init  bool   `json:"init,omitempty"`
}

func podDetails(pod corev1.Pod, state commands.PodState) details {
	d := details{Message: clip(state.Message), Facts: known(
		fact{"Address", pod.Status.PodIP},
		fact{"Restart policy", string(pod.Spec.RestartPolicy)},
		fact{"MicroVM", microVM(podspec.Condition(pod.Status, kubelet.MicroVM).Reason)},
	)}
	// The pod has a status for each container, in the same order.
	statuses := podspec.Statuses(pod.Status)
	for i, spec := range podspec.Containers(&pod) {
		d.Containers = append(d.Containers, container{
			Name: spec.Name, Image: spec.Image, State: containerState(statuses[i].State), Init: i < len(pod.Spec.InitContainers),
		})
	}
	return d
}

func containerState(state corev1.ContainerState) string {
	switch {
	case state.Terminated != nil:
		return strings.TrimSuffix(fmt.Sprintf("Exit code %d, %s", state.Terminated.ExitCode, state.Terminated.Reason), ", ")
	case state.Waiting != nil:
		return state.Waiting.Reason
	}
	return "Running"
}

func nodeDetails(node corev1.Node, state commands.NodeState) details {
	var addresses []string
	for _, address := range node.Status.Addresses {
		addresses = append(addresses, address.Address)
	}
	var capacity, cordoned string
	if has := node.Status.Capacity; len(has) > 0 {
		capacity = fmt.Sprintf("%s CPU, %s of memory", has.Cpu(), has.Memory())
	}
	if state.Unschedulable {
		cordoned = "Yes"
	}
	return details{Message: clip(podspec.NodeCondition(node.Status, corev1.NodeReady).Message), Facts: known(
		fact{"Provider", state.Provider},
		fact{"Capacity", capacity},
		fact{"Address", strings.Join(addresses, ", ")},
		fact{"Cordoned", cordoned},
		fact{"MicroVMs", microVM(podspec.NodeCondition(node.Status, commands.MicroVMCondition).Reason)},
	)}
}

func jobDetails(job *batchv1.Job, state commands.JobState) details {
	var retried string
	if state.Retries > 0 {
		retried = fmt.Sprint(state.Retries)
	}
	return details{Message: clip(cmp.Or(state.Waiting, state.Message)), Facts: known(
		fact{"Image", imagesOf(job.Spec.Template)},
		fact{"Parallelism", textOf(job.Spec.Parallelism)},
		fact{"Completion mode", textOf(job.Spec.CompletionMode)},
		fact{"Retries", retried},
	)}
}

func cronJobDetails(cronJob *batchv1.CronJob) details {
	spec := cronJob.Spec
	return details{Facts: known(
		fact{"Image", imagesOf(spec.JobTemplate.Spec.Template)},
		fact{"Schedule", spec.Schedule + ", in " + cmp.Or(textOf(spec.TimeZone), "UTC")},
		fact{"Concurrency", string(spec.ConcurrencyPolicy)},
	)}
}

func imagesOf(template corev1.PodTemplateSpec) string {
	var images []string
	for _, c := range template.Spec.Containers {
		images = append(images, c.Image)
	}
	return clip(strings.Join(images, ", "))
}

// textOf is empty for nil.
func textOf[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

// microVM reads the reason of a pod's or a node's condition, and is empty where no guest is booted.
func microVM(reason string) string {
	switch reason {
	case kubelet.MicroVMKVM:
		return "KVM"
	case kubelet.MicroVMEmulated:
		return "Emulated, which is no security boundary"
	}
	return ""
}

func known(facts ...fact) []fact {
	return slices.DeleteFunc(facts, func(f fact) bool { return f.Value == "" })
}

// maxTextBytes bounds a message, a sentence and a line of output.
const maxTextBytes = 4096

func clip(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxTextBytes], "") + "…"
}
