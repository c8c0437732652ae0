package kubelet

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const maxHostname = 63

// Hostname is spec.hostname, or as much of the pod's name as fits.
func Hostname(pod *corev1.Pod) string {
	name := cmp.Or(pod.Spec.Hostname, pod.Name)
	if len(name) <= maxHostname {
		return name
	}
	return strings.TrimRight(name[:maxHostname], "-.")
}

// Hosts is the content of a pod's /etc/hosts.
func Hosts(pod *corev1.Pod, address string) string {
	return "# Kubernetes-managed hosts file.\n" +
		"127.0.0.1\tlocalhost\n" +
		"::1\tlocalhost ip6-localhost ip6-loopback\n" +
		"fe00::0\tip6-localnet\n" +
		"fe00::0\tip6-mcastprefix\n" +
		"fe00::1\tip6-allnodes\n" +
		"fe00::2\tip6-allrouters\n" +
		address + "\t" + Hostname(pod) + "\n"
}
