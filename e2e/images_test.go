//go:build e2e && linux

package e2e

import (
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	remoteimage "github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// afar is a client that has only the controller's address and a key.
func (s *site) afar() *site {
	s.Helper()
	url, err := os.ReadFile(s.data.URL())
	testbed.Must(s, err)
	key, err := os.ReadFile(s.data.AdminKey())
	testbed.Must(s, err)
	remote := *s
	remote.env = append(slices.Clone(s.env), "CELLACTOR_DATA_DIR="+filepath.Join(s.home, "elsewhere"),
		"NATS_URL="+strings.TrimSpace(string(url)), "NATS_NKEY="+s.write("remote.nk", string(key)), "NATS_CA="+s.data.CA())
	return &remote
}

// load pipes in a compressed archive.
func (s *site) load(tag string, image v1.Image) {
	s.Helper()
	named, err := name.NewTag(tag)
	testbed.Must(s, err)
	var archive strings.Builder
	packer := gzip.NewWriter(&archive)
	testbed.Must(s, errors.Join(tarball.Write(named, image, packer), packer.Close()))
	s.pipe(archive.String(), "image", "load").ok("Loaded image: " + tag)
}

// loadPrinting loads an image that prints a text. No registry has its name.
func (s *site) loadPrinting(text string) (tag string) {
	s.Helper()
	tag = s.registry.Host + "/loaded:latest"
	s.load(tag, testbed.Image(s, v1.Config{Cmd: []string{"/bin/probe", "print " + text}}, testbed.ProbeLayer(s)))
	return tag
}

func TestTheImageCommandsWorkFromAnywhere(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		remote := s.afar()
		s.loadManualsImages(string(s.data))
		s.apply(s.script("web", corev1.RestartPolicyAlways, "exec sleep 1000"))
		early := s.script("early", corev1.RestartPolicyNever)
		early.Spec.Containers[0] = corev1.Container{Name: "main", Image: s.registry.Host + "/loaded", ImagePullPolicy: corev1.PullNever}
		s.apply(early)
		s.awaitPhase("web", corev1.PodRunning)
		s.run("image", "ls").ok("alpine:3,busybox:1.37", "loaded by admin", s.busybox(), "in use")
		s.run("image", "rm", s.busybox()).exits(1, "a pod is using it")
		remote.run("image", "rm", s.busybox()).exits(1, "has been loaded")

		s.awaitPod("early", "without its image", func(pod *corev1.Pod) bool { return strings.Contains(encode(s, pod), "ErrImageNeverPull") })
		tag := remote.loadPrinting("first")
		s.awaitPhase("early", corev1.PodSucceeded)
		s.run("logs", "early").ok("first")
		remote.loadPrinting("second")
		equal(s, "the output with the policy Always", remote.run("run", "again", "--image", tag, "--rm").ok(), "second\n")
		isFetch := func(event events.Event) bool {
			pulled, is := event.(events.ImagePulled)
			return is && pulled.Image == tag
		}
		recorded := slices.ContainsFunc(s.log(), func(commit events.Commit) bool { return slices.ContainsFunc(commit.Events, isFetch) })
		equal(s, "whether the log has the fetch", recorded, true)

		remote.run("image", "ls").ok(tag, "alpine:3")
		remote.run("image", "rm", tag).ok("Removed image: " + tag)
		early.Name = "late"
		s.apply(early)
		s.awaitPod("late", "without its image", func(pod *corev1.Pod) bool { return strings.Contains(encode(s, pod), "ErrImageNeverPull") })
		s.run("image", "rm", "alpine:3", "busybox:1.37").ok("Removed image: busybox:1.37")
		s.run("delete", "pod", "web", "early", "late").ok()
		s.awaitNoCells()
		for _, cached := range decode[map[string][]struct{ ID string }](s, s.run("image", "ls", "-o", "json").ok())["items"] {
			s.run("image", "rm", cached.ID).ok()
		}
		equal(s, "the blobs and layers left", len(glob(s.data.Images(), "blobs/*"))+len(glob(s.data.Images(), "layers/*/*")), 0)
	})
}

func TestALoadedImageReachesAHost(t *testing.T) {
	onRack(t, func(r *rack) {
		r.up()
		h := r.join("box")
		remote := r.afar()
		job := onNode("box", r.script("job", corev1.RestartPolicyNever))
		for _, text := range []string{"first", "second"} {
			job.Name, job.Spec.Containers[0] = text, corev1.Container{Name: "main", Image: remote.loadPrinting(text)}
			remote.apply(job)
			r.awaitPhase(text, corev1.PodSucceeded)
			equal(t, "the output", r.run("logs", text).ok(), text+"\n")
		}

		// This pod fails until it restarts from an image that has the file.
		source, err := name.ParseReference(r.busybox())
		testbed.Must(t, err)
		broken, err := remoteimage.Image(source, remoteimage.WithAuth(&authn.Basic{Username: testbed.User, Password: testbed.Password}))
		testbed.Must(t, err)
		mended, err := mutate.AppendLayers(broken, testbed.Layer(t, testbed.File("mended", 0o644, "")))
		testbed.Must(t, err)
		fail := h.witness.hold("began")
		job = h.script("restarting", corev1.RestartPolicyOnFailure, "[ -e /mended ] && exit", h.witness.call("began"), "exit 1")
		job.Spec.Containers[0].Image = r.registry.Host + "/shell:latest"
		remote.load(job.Spec.Containers[0].Image, broken)
		r.apply(onNode("box", job))
		r.awaitPhase("restarting", corev1.PodRunning)
		remote.run("debug", "restarting", "--image", remote.loadPrinting("third"), "--", "/bin/probe", "print debugged").ok("debugged")
		remote.load(job.Spec.Containers[0].Image, mended)
		h.agent.kill()
		h.start()
		fail()
		r.awaitPhase("restarting", corev1.PodSucceeded)
	})
}

func TestEC2ALoadedImageChoosesItsCellAndReachesIt(t *testing.T) {
	inAccount(t, func(a *account) {
		a.addTwins()
		a.up()
		remote := a.afar()
		forARM, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "arm64"})
		testbed.Must(a, err)
		job := a.job("job")
		job.Spec.Containers[0].Image = a.pushOnlyFor("amd64")
		remote.load(job.Spec.Containers[0].Image, forARM)
		a.pipe(encode(a, job), "apply", "--dry-run", "-f", "-").ok("t4g.small")

		equal(a, "the output", remote.run("run", "job", "--image", remote.loadPrinting("hello"), "--rm").ok(), "hello\n")
		a.awaitEmpty(1)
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
			"{deadlines: {start: %s}, registries: {%q: {mirrors: [%q]}}, warmPools: [{count: 1, images: [%q, %q]}]}",
			deadline, origin.Host, mirror, origin.Host+"/warm:1", s.registry.Host+"/loaded")))
		s.loadPrinting("warm")
		testbed.Eventually(s, "the warm cell has its image", func() bool { return strings.Contains(s.run("image", "ls").ok(), "warm:1") })
		testbed.Eventually(s, "it has the loaded one too", func() bool { return len(glob(s.data.Images(), "names/*")) == 3 })

		s.run("run", "slow", "--image", origin.Host+"/slow:1", "--restart", "Never").ok()
		s.run("wait", "--for=finished", "pod/slow").ok()
		s.run("audit", "log", "-o", "jsonl").ok("% downloaded", "ImagePulled")
		equal(s, "the requests to the registry itself", origin.Requests(""), 0)
	})
}
