package podruntime_test

import (
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/agent/podruntime/network"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const ownAddress = "192.0.2.9"

func onSite(o *podruntime.Options) {
	o.Network = network.Direct
	o.Site = network.Site{
		Host: netip.MustParseAddr(testbed.HostAddress), Pod: netip.MustParseAddr(ownAddress),
		Networks: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
	}
}

func TestAPodOnTheMachinesOwnNetwork(t *testing.T) {
	testbed.NeedRoot(t)
	outside := testbed.NewOutside(t)
	testbed.Must(t, outside.Do(func() error {
		testbed.ServeDNS(t, testbed.OutsideAddress)
		return netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(testbed.HostAddress)})
	}))
	testbed.Cover(t, "/etc/resolv.conf", "nameserver "+testbed.OutsideAddress+"\n")
	s := newStage(t, onSite)
	s.define(corev1.RestartPolicyNever, corev1.Container{
		Name: "main", Image: s.registry.Host + "/busybox:1", Ports: []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080}},
		Command: []string{"sh", "-ec",
			"ip addr add 203.0.113.7/32 dev lo; echo seen as $(nc far.test 80 </dev/null); nc -ll -p 80 -e echo hello"},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(80)}},
			PeriodSeconds: 1, TimeoutSeconds: 1, SuccessThreshold: 1, FailureThreshold: 3,
		},
		SecurityContext: &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"NET_ADMIN"}}},
	})
	s.workload.Pod.Annotations = map[string]string{"cellactor/cloud-route": "203.0.113.0/24"}
	s.start()
	s.awaitPrinted("main", "seen as "+ownAddress+"\n")
	status := s.await("it is ready", func(status corev1.PodStatus) bool { return status.ContainerStatuses[0].Ready })
	if status.PodIP != ownAddress || status.HostIP != testbed.HostAddress {
		t.Errorf("the pod is at %s on %s", status.PodIP, status.HostIP)
	}
	greets := func(conn net.Conn, err error) bool {
		if err != nil {
			return false
		}
		defer conn.Close()
		said, _ := io.ReadAll(conn)
		return string(said) == "hello\n"
	}
	testbed.Eventually(t, "port-forward works", func() bool { return greets(s.runtime.Dial(t.Context(), s.workload.Claim, 80)) })
	for _, address := range []string{ownAddress + ":80", "203.0.113.7:80", testbed.HostAddress + ":8080"} {
		testbed.Must(t, outside.Do(func() error {
			if !greets(net.DialTimeout("tcp4", address, testbed.Timeout)) {
				t.Errorf("nothing answers at %s", address)
			}
			return nil
		}))
	}
}

func TestAPodOnTheHostsNetworkHasTheMachinesAddress(t *testing.T) {
	s := newStage(t, onSite)
	s.apply("hostNetwork: true", s.shell("main", "", "true"))
	if status := s.wantOutput("main", ""); status.PodIP != testbed.HostAddress {
		t.Errorf("the pod is at %s", status.PodIP)
	}
}
