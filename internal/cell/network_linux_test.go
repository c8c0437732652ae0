package cell_test

import (
	"net"
	"testing"

	"github.com/cellactor/cellactor/internal/testbed"
)

func TestNetworkFiles(t *testing.T) {
	s := newStage(t)
	testbed.Cover(t, "/etc/resolv.conf", "nameserver 192.0.2.2\nsearch home.test\n")
	s.apply(`hostname: h, subdomain: sub, setHostnameAsFQDN: true, hostAliases: [{ip: 192.0.2.9, hostnames: [a.test, b.test]}], dnsConfig: {options: [{name: edns0}]}`,
		s.shell("main", "", "hostname; echo $HOSTNAME; cat /etc/resolv.conf; tail -1 /etc/hosts"))
	s.wantOutput("main", "h.sub.default.svc.cluster.local\nh.sub.default.svc.cluster.local\n"+
		"search default.svc.cluster.local svc.cluster.local cluster.local home.test\nnameserver 192.0.2.53\noptions ndots:5 edns0\n192.0.2.9\ta.test\tb.test\n")
}

func TestAHostPortThatIsTakenHoldsThePodUp(t *testing.T) {
	s := newStage(t)
	squatter, err := net.Listen("tcp", "127.0.0.1:8080")
	testbed.Must(t, err)
	defer squatter.Close()
	s.apply("", s.shell("main", "ports: [{containerPort: 80, hostPort: 8080}], envFrom: [{configMapRef: {name: nudge, optional: true}}]", "echo started"))
	s.awaitWaiting("CreateContainerError", "hostPort 8080/tcp is taken")
	squatter.Close()
	s.put(configMap("nudge"), "a=1")
	s.wantOutput("main", "started\n")
}
