package podruntime_test

import (
	"net"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestNetworkFiles(t *testing.T) {
	s := newStage(t)
	testbed.Cover(t, "/etc/resolv.conf", "nameserver 192.0.2.2\nsearch home.test\n")
	s.apply(`hostname: h, subdomain: sub, setHostnameAsFQDN: true, hostAliases: [{ip: 192.0.2.9, hostnames: [a.test, b.test]}],
		dnsConfig: {options: [{name: edns0}]}`,
		s.shell("main", "", "hostname; echo $HOSTNAME; cat /etc/resolv.conf; tail -1 /etc/hosts"))
	s.wantOutput("main", "h.sub.default.svc.cluster.local\nh.sub.default.svc.cluster.local\n"+
		"search default.svc.cluster.local svc.cluster.local cluster.local home.test\n"+
		"nameserver 192.0.2.53\noptions ndots:5 edns0\n192.0.2.9\ta.test\tb.test\n")
}

func TestAHostPortThatIsTakenHoldsThePodUp(t *testing.T) {
	s := newStage(t)
	squatter, err := net.Listen("tcp", "127.0.0.1:8080")
	testbed.Must(t, err)
	defer squatter.Close()
	s.apply("",
		s.shell("main", "ports: [{containerPort: 80, hostPort: 8080}], envFrom: [{configMapRef: {name: nudge, optional: true}}]", "echo started"))
	s.awaitWaiting("CreateContainerError", "hostPort 8080/tcp is taken")
	squatter.Close()
	s.put(configMap("nudge"), "a=1")
	s.wantOutput("main", "started\n")
}

func TestAPodsSysctlsWinOverTheDefaults(t *testing.T) {
	testbed.NeedRoot(t)
	s := newStage(t)
	s.apply("securityContext: {sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: '500'}]}",
		s.shell("main", "", "cd /proc/sys/net/ipv4; cat ping_group_range ip_unprivileged_port_start"))
	s.wantOutput("main", "0\t2147483647\n500\n")
}
