package kubelet

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

const (
	maxHostname = 63
	// maxKernelHostname is what sethostname takes.
	maxKernelHostname = 64
)

// shortName is the name that the pod was given, or as much of its own as fits.
func shortName(pod *corev1.Pod) string {
	name := ptr.Deref(pod.Spec.HostnameOverride, cmp.Or(pod.Spec.Hostname, pod.Name))
	if len(name) <= maxHostname {
		return name
	}
	return strings.TrimRight(name[:maxHostname], "-.")
}

// fullName is empty for a pod without a subdomain.
func fullName(pod *corev1.Pod, domain string) string {
	if pod.Spec.Subdomain == "" || pod.Spec.HostnameOverride != nil {
		return ""
	}
	return fmt.Sprintf("%s.%s.%s.svc.%s", shortName(pod), pod.Spec.Subdomain, pod.Namespace, domain)
}

// Hostname is what the kernel calls a pod that has a network of its own.
func Hostname(pod *corev1.Pod, domain string) (string, error) {
	name := fullName(pod, domain)
	switch {
	case name == "" || !podspec.IsTrue(pod.Spec.SetHostnameAsFQDN):
		return shortName(pod), nil
	case len(name) > maxKernelHostname:
		return "", fmt.Errorf("spec.setHostnameAsFQDN: %s has %d characters, and a host name has at most %d", name, len(name), maxKernelHostname)
	}
	return name, nil
}

// Hosts is the /etc/hosts of a pod that has a network of its own.
func Hosts(pod *corev1.Pod, address, domain string) string {
	names := shortName(pod)
	if full := fullName(pod, domain); full != "" {
		names = full + "\t" + names
	}
	return "# Kubernetes-managed hosts file.\n" +
		"127.0.0.1\tlocalhost\n" +
		"::1\tlocalhost ip6-localhost ip6-loopback\n" +
		"fe00::0\tip6-localnet\n" +
		"fe00::0\tip6-mcastprefix\n" +
		"fe00::1\tip6-allnodes\n" +
		"fe00::2\tip6-allrouters\n" +
		address + "\t" + names + "\n" + aliases(pod)
}

// HostNetworkHosts is the /etc/hosts of a pod on the host's network, given the host's own file.
func HostNetworkHosts(pod *corev1.Pod, machines string) string {
	return "# Kubernetes-managed hosts file (host network).\n" + machines + aliases(pod)
}

func aliases(pod *corev1.Pod) string {
	if len(pod.Spec.HostAliases) == 0 {
		return ""
	}
	lines := []string{"", "# Entries added by HostAliases."}
	for _, alias := range pod.Spec.HostAliases {
		lines = append(lines, alias.IP+"\t"+strings.Join(alias.Hostnames, "\t"))
	}
	return strings.Join(lines, "\n") + "\n"
}
