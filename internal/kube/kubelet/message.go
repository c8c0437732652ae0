package kubelet

import (
	"bytes"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// How much of its end a termination message takes from the file, or from the output.
const (
	MessageFileBytes   = 4 << 10
	MessageOutputBytes = 2 << 10
	messageOutputLines = 80
)

// podMessageBytes is shared evenly among a pod's containers.
const podMessageBytes = 12 << 10

// TerminationMessage takes the end of a container's message file and the end of
// its output, each within its limit, and the number of containers in the pod.
func TerminationMessage(policy corev1.TerminationMessagePolicy, exitCode int, file, output []byte, containers int) string {
	message := file
	if len(file) == 0 && exitCode != 0 && policy == corev1.TerminationMessageFallbackToLogsOnError {
		lines := bytes.SplitAfter(bytes.TrimSuffix(output, []byte("\n")), []byte("\n"))
		message = output
		for _, line := range lines[:max(len(lines)-messageOutputLines, 0)] {
			message = message[len(line):]
		}
	}
	return strings.ToValidUTF8(string(message[:min(len(message), podMessageBytes/containers)]), "\uFFFD")
}
