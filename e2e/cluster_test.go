//go:build e2e && linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// startServers runs the stock nats-server with what cluster-config writes, and makes the site one of their controllers'.
func (s *site) startServers() {
	s.Helper()
	s.run("cluster-config", "--servers", "127.0.0.1:5222,127.0.0.1:5223,127.0.0.1:5224", "--out", "cluster").ok("--nats " + clusterURL)
	for n := range 3 {
		s.companions = append(s.companions, s.background(scratch("nats-server"), "-c", fmt.Sprintf("cluster/nats-%d/nats.conf", n+1)))
	}
}

const clusterURL = "tls://127.0.0.1:5222,tls://127.0.0.1:5223,tls://127.0.0.1:5224"

func (s *site) standBy() *process {
	s.Helper()
	standby := start(s, s.command(s.program, "up"))
	s.controllers, s.companions = append(s.controllers, standby), append(s.companions, standby)
	standby.awaitOutput(`"msg":"standing by"`)
	return standby
}

// awaitSettled returns when no controller is still starting again, as one does that has been deposed.
func (s *site) awaitSettled(controllers ...*process) {
	s.Helper()
	testbed.Eventually(s, "one controller serves, and the others stand by", func() bool {
		serving, standing := 0, 0
		for _, c := range controllers {
			said := c.stderr.String()
			switch said = said[max(0, strings.LastIndex(said, "another controller has taken over")):]; {
			case strings.Contains(said, `"msg":"ready"`):
				serving++
			case strings.Contains(said, `"msg":"standing by"`):
				standing++
			}
		}
		return serving == 1 && serving+standing == len(controllers)
	})
}

// onCluster takes the site down before its servers end.
func onCluster(t *testing.T, test func(*site)) {
	testbed.Apart(t, func() {
		s := newBareSite(t)
		defer s.takeDown()
		test(s)
	})
}

func TestFromTheEmbeddedServerToAClusterWithAStandby(t *testing.T) {
	onCluster(t, func(s *site) {
		s.up()
		s.runJob("before")
		s.applySecret("open sesame")
		web := s.startCounter("web")
		viewer := s.run("user", "add", "viewer").ok()
		key := s.write("backup.key", "a key of sixteen characters")
		s.run("backup", "backup", "--key-file", key).ok()
		s.controller.signal(syscall.SIGTERM)
		s.controller.wait().ok()
		s.startServers()
		s.run("cluster-config", "--out", "cluster").exits(1, "is not empty")
		s.run("up", "--nats", clusterURL).exits(1, "had 1 cells")
		if _, err := os.Stat(s.data.Servers()); err == nil {
			s.Error("the data directory remembers a cluster that it has refused")
		}
		s.run("restore", "backup", "--key-file", key, "--nats", clusterURL).ok("restored the log")
		s.run("restore", "backup", "--key-file", key).exits(1, "has a log already")
		s.run("cluster-config", "--out", "again").ok("--nats " + clusterURL)
		s.run("up", "--listen", "127.0.0.1:0").exits(1, "uses a NATS cluster")

		s.up()
		s.run("resume").ok()
		s.run("get", "secrets").ok("db")
		_, keyLine, _ := strings.Cut(viewer, "\n")
		asViewer := s.write("as-viewer", keyLine+"cellactor get pods && nats sub --stream CELL_LOG --all --count 1")
		s.typed("sh "+asViewer).wait().ok("before", "PodCreated")

		// A clean stop, a kill and a freeze each hand over, and the frozen one then stands by.
		steady := s.startCounter("steady")
		standby := s.standBy()
		s.controller.signal(syscall.SIGTERM)
		s.controller.wait().ok()
		s.runJob("after-stop")
		third := s.standBy()
		standby.kill()
		s.runJob("after-kill")
		fourth := s.standBy()
		thaw := s.freeze(third.command.Process)
		s.runJob("after-freeze")
		thaw()
		third.awaitOutput("another controller has taken over")
		s.awaitSettled(third, fourth)

		s.companions[0].kill()
		s.runJob("after-a-server")
		s.run("backup", "second", "--key-file", key).ok()
		s.run("audit", "verify").ok()
		web.wantSameRun() // Its earlier output was in no backup.
		steady.wantUndisturbed()
		s.awaitSettled(third, fourth)
		s.run("down").ok()
		third.wait().ok()
		fourth.wait().ok()

		// The cluster's backup goes back to an embedded server.
		testbed.Must(s, errors.Join(os.Remove(s.data.Servers()), os.RemoveAll(s.data.Store())))
		s.run("restore", "second", "--key-file", key).ok()
		s.up()
		s.run("resume").ok()
		s.run("get", "pods").ok("after-a-server")
		for _, server := range s.companions {
			server.kill()
		}
	})
}

func TestAFullDiskRefusesPodsAndEndsThem(t *testing.T) {
	onSite(t, func(s *site) {
		testbed.NeedRoot(s)
		testbed.Must(s, errors.Join(os.MkdirAll(s.data.Store(), 0o700), unix.Mount("tmpfs", s.data.Store(), "tmpfs", 0, "size=140m")))
		s.up()
		web := s.startCounter("web")
		s.write(".local/state/cellactor/store/filler", strings.Repeat("x", 112<<20))
		refusal := s.request(s.connect(), commands.CreatePod, encode(s, s.job("job"))).Error
		if refusal == nil || refusal.Code != commands.Unavailable {
			s.Errorf("a new pod gets %v", refusal)
		}
		web.wantUndisturbed()
		s.run("down").ok()
		testbed.Must(s, errors.Join(unix.Unmount(s.data.Store(), unix.MNT_DETACH), os.Remove(s.data.Seen())))
	})
}

func TestAStoreWithADamagedBlockEndsNoCell(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		s.startCounter("web")
		s.controller.signal(syscall.SIGTERM)
		s.controller.wait().ok()
		block := glob(s.data.Store(), "jetstream/CTL/streams/CELL_LOG/msgs/*.blk")[0]
		stored, err := os.ReadFile(block)
		testbed.Must(s, err)
		testbed.Must(s, os.WriteFile(block, bytes.ReplaceAll(stored, []byte("SlotClaimed"), []byte("SlotClaim3d")), 0o600))

		for _, command := range []string{"up", "down"} {
			s.run(command).exits(1, "the log is damaged", "Nothing has been started or ended")
		}
		if s.shellOf("web") == 0 {
			s.Error("the pod has ended")
		}
		testbed.Must(s, os.WriteFile(block, stored, 0o600))
		s.up()
		s.awaitPhase("web", corev1.PodRunning)
	})
}
