package sandbox

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime/network"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
)

// connect gives the pod its network, and the files in /etc that describe it.
func (s *Sandbox) connect(ctx context.Context, o Options) (err error) {
	resolver := hostResolver(o.Network)
	var hosts string
	if s.pod.Spec.HostNetwork {
		hosts = kubelet.HostNetworkHosts(s.pod, readOrEmpty("/etc/hosts"))
	} else {
		settings, _ := annotation.Parse(s.pod.Annotations) // the pod is valid
		s.network, err = network.Attach(ctx, network.Options{
			Mode: o.Network, Site: o.Site, Routes: settings.CloudRoutes, Namespace: s.file("net"), Owner: o.Owner, Dir: s.Memory, Log: o.Log,
		})
		if err == nil && kubelet.InheritsServers(s.pod, o.DNS) {
			resolver.Servers, err = s.network.NameServers(resolver.Servers)
		}
		if err != nil {
			return err
		}
		hosts = kubelet.Hosts(s.pod, s.Address(), o.DNS.Domain)
	}
	for name, content := range map[string]string{
		"hosts":       hosts,
		"hostname":    s.Hostname + "\n",
		"resolv.conf": resolver.For(s.pod, o.DNS).String(),
	} {
		if err := errors.Join(os.WriteFile(s.file(name), []byte(content), 0o600), os.Chmod(s.file(name), 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// hostResolver looks behind systemd-resolved's stub for a pod that can ask the
// same servers itself. It then needs no relay, and may listen on port 53.
func hostResolver(mode network.Mode) kubelet.Resolver {
	resolver := kubelet.ParseResolver(readOrEmpty("/etc/resolv.conf"))
	if mode == network.Direct && slices.Equal(resolver.Servers, []string{"127.0.0.53"}) {
		if behind := kubelet.ParseResolver(readOrEmpty("/run/systemd/resolve/resolv.conf")); len(behind.Servers) > 0 {
			return behind
		}
	}
	return resolver
}

// readOrEmpty takes an unreadable file to be empty, as the C library does.
func readOrEmpty(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// Address is the pod's IP address.
func (s *Sandbox) Address() string {
	if s.network == nil {
		return s.HostAddress
	}
	return s.network.Address.String()
}

// LoopbackOnly says why the pod reaches nothing but itself. It is empty for a pod that has a network.
func (s *Sandbox) LoopbackOnly() string {
	if s.network == nil || s.network.LoopbackOnly == nil {
		return ""
	}
	return s.network.LoopbackOnly.Error()
}

// Publish opens the host ports that are not open yet.
func (s *Sandbox) Publish() error {
	if s.network == nil {
		return nil // the containers listen there themselves
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.pod.Spec.Containers {
		for _, port := range c.Ports {
			if port.HostPort == 0 {
				continue
			}
			address, err := netip.ParseAddr(cmp.Or(port.HostIP, "0.0.0.0"))
			if err != nil {
				return err
			}
			host := netip.AddrPortFrom(address.Unmap(), uint16(port.HostPort))
			published := network.Port{UDP: port.Protocol == corev1.ProtocolUDP, Host: host, Pod: uint16(port.ContainerPort)}
			if err := s.network.Publish(published); err != nil {
				return err
			}
		}
	}
	return nil
}
