//go:build e2e && linux

package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider/ec2"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

// A datacentre is an account whose controllers and servers are on a switch.
type datacentre struct {
	*account
	bridge               *netlink.Bridge
	servers, controllers []*member
}

// A member is a server or a controller, with a network of its own.
type member struct {
	*datacentre
	address string
	network testbed.Namespace
	cable   *netlink.Veth
	line    []string
	// runs has its processes, the present one last.
	runs []*process
}

func newDatacentre(t *testing.T) *datacentre {
	d := &datacentre{account: newAccount(t), bridge: &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}}
	d.bridge.Name = "switch"
	testbed.Must(t, errors.Join(netlink.LinkAdd(d.bridge), raise(d.bridge.Name, rackAddress(1))))
	d.run("cluster-config", "--servers", strings.Join([]string{rackAddress(2), rackAddress(3), rackAddress(4)}, ","), "--out", "cluster").ok()
	shared := datadir.Dir(filepath.Join(d.home, "cluster", "controller"))
	d.data = shared
	d.env = append(d.env, datadir.EnvVar+"="+string(shared),
		"AWS_ENDPOINT_URL=http://"+d.cloud.Expose(t, strings.TrimPrefix(*d.sdk.BaseEndpoint, "http://")))
	d.config.Health = config.Default().Health
	d.config.EC2.ControllerURL, _ = shared.Cluster()
	d.config.EC2.AgentURL = d.serveAgent()
	for n := range 3 {
		d.servers = append(d.servers,
			d.addMember(scratch("nats-server"), "-c", fmt.Sprintf("cluster/nats-%d/nats.conf", n+1), "--http_port", "8222"))
	}
	for n := range 2 {
		dir := filepath.Join(d.home, fmt.Sprint("controller-", n+1))
		testbed.Must(t, os.CopyFS(dir, os.DirFS(string(shared))))
		d.controllers = append(d.controllers,
			d.addMember(d.program, "up", "--data-dir", dir, "--config", d.configFile(), "--metrics-listen", ":9464"))
	}
	t.Cleanup(d.dismantle)
	d.awaitWhole()
	return d
}

// serveAgent stands in for a bucket.
func (d *datacentre) serveAgent() (url string) {
	agents, err := ec2.FindAgents(d.program)
	testbed.Must(d, err)
	d.Cleanup(agents.Close)
	authority, err := keys.LoadAuthority(d.data.AuthorityKey())
	testbed.Must(d, err)
	certificate, err := authority.Issue(ec2test.RouterAddress)
	testbed.Must(d, err)
	bucket := httptest.NewUnstartedServer(agents)
	bucket.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	bucket.StartTLS()
	d.Cleanup(bucket.Close)
	d.write(".curlrc", "header = \"Accept-Encoding: identity\"\ncacert = "+d.data.CA())
	return "https://" + d.cloud.Expose(d, bucket.Listener.Addr().String()) + "/cellactor-linux-{arch}"
}

func (d *datacentre) addMember(line ...string) *member {
	n := len(d.servers) + len(d.controllers) + 2
	m := &member{datacentre: d, address: rackAddress(n), line: line}
	m.network, m.cable = plugIn(d, d.bridge, n)
	testbed.Must(d, m.network.Do(func() error { return netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(rackAddress(1))}) }))
	m.start()
	return m
}

// dismantle requires that a down ends every instance, and the standby too.
func (d *datacentre) dismantle() {
	down := d.run("down")
	if err := d.bill(); down.code != 0 || err != nil {
		d.Error(down, err)
	}
	for _, m := range slices.Concat(d.controllers, d.servers) {
		if slices.Contains(d.controllers, m) && !d.Failed() {
			m.process().wait().ok()
		}
		m.process().kill()
		for i, run := range m.runs {
			said := run.stderr.String()
			if d.Failed() {
				d.Logf("run %d at %s ended with:\n%s", i+1, m.address, lastLinesOf(said, 60))
			}
		}
		testbed.Must(d, netlink.LinkDel(m.cable))
	}
	testbed.Must(d, netlink.LinkDel(d.bridge))
}

// lastLinesOf leaves out what a controller says of each pod.
func lastLinesOf(text string, count int) string {
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool { return strings.Contains(line, `"msg":"pod/`) })
	return strings.Join(lines[max(0, len(lines)-count):], "")
}

// says gives the answer of one of its monitoring routes, or "".
func (m *member) says(port, path string) string {
	probe := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := probe.Get("http://" + net.JoinHostPort(m.address, port) + path)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // What is cut short is no answer.
	return string(body)
}

func (d *datacentre) controllerThatSays(text string) (found *member) {
	d.Helper()
	until(d, func() error {
		for _, found = range d.controllers {
			if strings.Contains(found.says("9464", "/readyz"), text) {
				return nil
			}
		}
		return fmt.Errorf("no controller says %q", text)
	})
	return found
}

func (d *datacentre) active() *member  { return d.controllerThatSays("ok\n") }
func (d *datacentre) standby() *member { return d.controllerThatSays("standing by") }

// awaitWhole returns when any one member can be lost again.
func (d *datacentre) awaitWhole() {
	d.Helper()
	until(d, func() error {
		for _, server := range d.servers {
			if health := server.says("8222", "/healthz"); !strings.Contains(health, `"ok"`) {
				return fmt.Errorf("the server at %s says %q", server.address, health)
			}
			// Each other server has a pool of three routes, and one for the system account.
			if routes := server.says("8222", "/routez"); strings.Count(routes, `"remote_id"`) < 8 {
				return fmt.Errorf("the server at %s has the routes %s", server.address, routes)
			}
		}
		return nil
	})
	d.active()
	d.standby()
}

func (m *member) process() *process { return m.runs[len(m.runs)-1] }

func (m *member) start() {
	testbed.Must(m, m.network.Do(func() error {
		m.runs = append(m.runs, start(m, m.command(m.line[0], m.line[1:]...)))
		return nil
	}))
}

func (m *member) kill() (mend func()) {
	m.process().kill()
	return m.start
}

func (m *member) stop() (mend func()) {
	m.process().signal(syscall.SIGTERM)
	m.process().wait().ok()
	return m.start
}

func (m *member) freeze() (mend func()) {
	m.process().signal(syscall.SIGSTOP)
	return func() { m.process().signal(syscall.SIGCONT) }
}

// unplug drops its packets without a word to either side.
func (m *member) unplug() (mend func()) {
	testbed.Must(m, netlink.LinkSetNoMaster(m.cable))
	return func() { testbed.Must(m, netlink.LinkSetMaster(m.cable, m.bridge)) }
}

// estrange cuts a server off from the others, and leaves it its clients.
func (m *member) estrange() (mend func()) {
	each := func(change func(*netlink.Route) error) {
		for _, other := range m.servers {
			if other != m {
				nowhere := &netlink.Route{Type: unix.RTN_BLACKHOLE, Dst: netlink.NewIPNet(net.ParseIP(other.address))}
				testbed.Must(m, m.network.Do(func() error { return change(nowhere) }))
			}
		}
	}
	each(netlink.RouteAdd)
	return func() { each(netlink.RouteDel) }
}
