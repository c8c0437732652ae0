package kubelet

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/cellactor/cellactor/internal/api/workload"
)

// What the C library reads of a resolv.conf.
const (
	maxServers     = 3
	maxSearches    = 32
	maxSearchChars = 2048
)

// A Resolver is the content of a resolv.conf.
type Resolver struct{ Servers, Searches, Options []string }

// ParseResolver reads a resolv.conf.
func ParseResolver(text string) Resolver {
	var r Resolver
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		switch fields[0] {
		case "nameserver":
			r.Servers = append(r.Servers, fields[1])
		case "search":
			r.Searches = nil
			for _, search := range fields[1:] {
				if search != "." {
					r.Searches = append(r.Searches, strings.TrimSuffix(search, "."))
				}
			}
		case "options":
			for _, option := range fields[1:] {
				r.setOption(option)
			}
		}
	}
	return r
}

// InheritsServers reports whether the pod asks the machine's name servers.
func InheritsServers(pod *corev1.Pod, cluster workload.DNS) bool {
	switch pod.Spec.DNSPolicy {
	case corev1.DNSNone:
		return false
	case corev1.DNSDefault:
		return true
	case corev1.DNSClusterFirstWithHostNet:
		return len(cluster.Servers) == 0
	}
	return len(cluster.Servers) == 0 || pod.Spec.HostNetwork
}

// For gives a pod's resolver on the machine that has r.
func (r Resolver) For(pod *corev1.Pod, cluster workload.DNS) Resolver {
	switch {
	case pod.Spec.DNSPolicy == corev1.DNSNone:
		r = Resolver{}
	case !InheritsServers(pod, cluster):
		searches := []string{pod.Namespace + ".svc." + cluster.Domain, "svc." + cluster.Domain, cluster.Domain}
		r = Resolver{Servers: cluster.Servers, Searches: append(searches, r.Searches...), Options: []string{"ndots:5"}}
	}
	own := ptr.Deref(pod.Spec.DNSConfig, corev1.PodDNSConfig{})
	r = Resolver{merge(maxServers, r.Servers, own.Nameservers), merge(maxSearches, r.Searches, own.Searches), slices.Clone(r.Options)}
	for len(strings.Join(r.Searches, " ")) > maxSearchChars {
		r.Searches = r.Searches[:len(r.Searches)-1]
	}
	for _, option := range own.Options {
		if option.Value == nil || *option.Value == "" {
			r.setOption(option.Name)
		} else {
			r.setOption(option.Name + ":" + *option.Value)
		}
	}
	return r
}

// merge gives the first so many distinct entries.
func merge(limit int, lists ...[]string) []string {
	var merged []string
	for _, entry := range slices.Concat(lists...) {
		if len(merged) < limit && !slices.Contains(merged, entry) {
			merged = append(merged, entry)
		}
	}
	return merged
}

// setOption replaces any option of the same name.
func (r *Resolver) setOption(option string) {
	name, _, _ := strings.Cut(option, ":")
	if i := slices.IndexFunc(r.Options, func(old string) bool { return old == name || strings.HasPrefix(old, name+":") }); i >= 0 {
		r.Options[i] = option
	} else {
		r.Options = append(r.Options, option)
	}
}

// String has the lines in containerd's order.
func (r Resolver) String() string {
	var text strings.Builder
	if len(r.Searches) > 0 {
		text.WriteString("search " + strings.Join(r.Searches, " ") + "\n")
	}
	for _, server := range r.Servers {
		text.WriteString("nameserver " + server + "\n")
	}
	if len(r.Options) > 0 {
		text.WriteString("options " + strings.Join(r.Options, " ") + "\n")
	}
	return text.String()
}
