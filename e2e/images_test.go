//go:build e2e && linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

func TestTheImageCommandsReachTheControllersCacheOrRefuse(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		s.loadManualsImages(string(s.data))
		s.apply(s.script("web", corev1.RestartPolicyAlways, "exec sleep 1000"))
		s.awaitPhase("web", corev1.PodRunning)
		s.run("image", "ls").ok("alpine:3,busybox:1.37", "loaded", s.busybox(), "in use")
		s.run("image", "rm", s.busybox()).exits(1, "a pod is using it")

		elsewhere := filepath.Join(s.home, "elsewhere")
		url, err := os.ReadFile(s.data.URL())
		testbed.Must(s, err)
		s.env = []string{"CELLACTOR_DATA_DIR=" + elsewhere, "NATS_URL=" + strings.TrimSpace(string(url)), "NATS_NKEY=" + s.write("remote.nk", "")}
		for _, args := range [][]string{{"image", "load", "images.tar"}, {"image", "ls"}, {"image", "rm", "alpine:3"}} {
			s.run(args...).exits(1, "whose image cache is not in "+elsewhere)
		}
		// These are the variables that cellactor env sets.
		s.env[2] = "NATS_NKEY=" + s.data.AdminKey()
		s.run("image", "load", "images.tar").ok("Loaded image: alpine:3")
		s.run("image", "rm", "alpine:3", "busybox:1.37").ok("Removed image: busybox:1.37")
		s.env = nil

		s.run("delete", "pod", "web").ok()
		s.run("image", "rm", s.busybox()).ok()
		equal(s, "the blobs and layers left", len(glob(s.data.Images(), "blobs/*"))+len(glob(s.data.Images(), "layers/*/*")), 0)
	})
}

func TestASlowPullFromAMirrorOutlastsTheStartDeadline(t *testing.T) {
	const deadline = 10 * time.Second
	onSite(t, func(s *site) {
		small := testbed.Layer(s, testbed.File("note", 0o644, "warm"))
		s.registry.Push(s, "warm:1", testbed.Image(s, v1.Config{}, small))
		layer := testbed.Layer(s, testbed.File("large", 0o644, strings.Repeat("x", 1<<20)))
		s.registry.Push(s, "slow:1", testbed.Image(s, v1.Config{Cmd: []string{"/bin/probe"}}, testbed.ProbeLayer(s), layer))
		digest, err := layer.Digest()
		testbed.Must(s, err)
		mirror := s.registry.Front(s, digest.Hex, func(w http.ResponseWriter, r *http.Request) {
			whole := httptest.NewRecorder()
			s.registry.ServeHTTP(whole, r)
			for began := time.Now(); time.Since(began) < deadline*5/4 && backoff.Sleep(r.Context(), deadline/50); {
				_, _ = w.Write(whole.Body.Next(1))
				w.(http.Flusher).Flush()
			}
			_, _ = whole.Body.WriteTo(w)
		})
		origin := testbed.NewRegistry(s)
		s.up("--config", s.write("config.yaml", fmt.Sprintf(
			"{deadlines: {start: %s}, registries: {%q: {mirrors: [%q]}}, warmPools: [{count: 1, images: [%q]}]}",
			deadline, origin.Host, mirror, origin.Host+"/warm:1")))
		testbed.Eventually(s, "the warm cell has its image", func() bool { return strings.Contains(s.run("image", "ls").ok(), "warm:1") })

		s.run("run", "slow", "--image", origin.Host+"/slow:1", "--restart", "Never").ok()
		s.run("wait", "--for=finished", "pod/slow").ok()
		s.run("audit", "log", "-o", "jsonl").ok("% downloaded", "ImagePulled")
		equal(s, "the requests to the registry itself", origin.Requests(""), 0)
	})
}
