package manifest

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// What the C library reads of resolv.conf, and the kernel keeps of a host name.
const (
	maxNameservers = 3
	maxSearches    = 32
	maxSearchChars = 2048
	maxHostname    = 64
)

func (v *validator) network() {
	v.format(specPath.Child("hostname"), v.pod.Hostname, validation.IsDNS1123Label)
	v.format(specPath.Child("subdomain"), v.pod.Subdomain, validation.IsDNS1123Label)
	if name := v.pod.HostnameOverride; name != nil {
		path := specPath.Child("hostnameOverride")
		v.requiredFormat(path, *name, validation.IsDNS1123Subdomain)
		if len(*name) > maxHostname {
			v.add(field.TooLong(path, *name, maxHostname))
		}
		if v.pod.HostNetwork || podspec.IsTrue(v.pod.SetHostnameAsFQDN) {
			v.add(field.Forbidden(path, "may not be specified when hostNetwork or setHostnameAsFQDN is true"))
		}
	}
	for i, alias := range v.pod.HostAliases {
		path := specPath.Child("hostAliases").Index(i)
		v.requiredFormat(path.Child("ip"), alias.IP, isAddress)
		for j, name := range alias.Hostnames {
			v.reference(path.Child("hostnames").Index(j), name)
		}
	}
	v.add(oneOf(specPath.Child("dnsPolicy"), v.pod.DNSPolicy,
		corev1.DNSClusterFirst, corev1.DNSClusterFirstWithHostNet, corev1.DNSDefault, corev1.DNSNone)...)
	v.dnsConfig(specPath.Child("dnsConfig"), v.pod.DNSConfig)
	v.distinctHostPorts()
}

func (v *validator) dnsConfig(path *field.Path, config *corev1.PodDNSConfig) {
	if v.pod.DNSPolicy == corev1.DNSNone && config == nil {
		v.add(field.Required(path, "must provide `dnsConfig` when `dnsPolicy` is None"))
	}
	if config == nil {
		return
	}
	switch count := len(config.Nameservers); {
	case count == 0 && v.pod.DNSPolicy == corev1.DNSNone:
		v.add(field.Required(path.Child("nameservers"), "must provide at least one DNS nameserver when `dnsPolicy` is None"))
	case count > maxNameservers:
		v.add(field.TooMany(path.Child("nameservers"), count, maxNameservers))
	}
	for i, server := range config.Nameservers {
		v.requiredFormat(path.Child("nameservers").Index(i), server, isAddress)
	}
	if len(config.Searches) > maxSearches {
		v.add(field.TooMany(path.Child("searches"), len(config.Searches), maxSearches))
	} else if list := strings.Join(config.Searches, " "); len(list) > maxSearchChars {
		v.add(field.TooLong(path.Child("searches"), list, maxSearchChars))
	}
	for i, search := range config.Searches {
		v.required(path.Child("searches").Index(i), search)
		v.format(path.Child("searches").Index(i), strings.TrimSuffix(search, "."), validation.IsDNS1123SubdomainWithUnderscore)
	}
	for i, option := range config.Options {
		path := path.Child("options").Index(i)
		v.requiredFormat(path.Child("name"), option.Name, isOneLine)
		if option.Value != nil {
			v.format(path.Child("value"), *option.Value, isOneLine)
		}
	}
}

func (v *validator) distinctHostPorts() {
	taken := sets.New[string]()
	for i, c := range v.pod.Containers {
		for j, port := range c.Ports {
			if port.HostPort != 0 {
				path := specPath.Child("containers").Index(i).Child("ports").Index(j).Child("hostPort")
				v.unique(path, fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort), taken)
			}
		}
	}
}

func isAddress(text string) []string {
	if address, err := netip.ParseAddr(text); err != nil || address.Zone() != "" {
		return []string{"must be a valid IP address, such as 10.9.8.7 or 2001:db8::ffff"}
	}
	return nil
}

func isOneLine(text string) []string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return []string{"must not contain control characters"}
	}
	return nil
}
