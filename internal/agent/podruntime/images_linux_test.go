package podruntime_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
)

// withVolumes pushes busybox with further files and with volumes, and gives a container that runs a script in it.
func (s *stage) withVolumes(more, script string, volumes []string, entries ...testbed.Entry) string {
	ref, err := name.ParseReference(s.registry.Host + "/busybox:1")
	testbed.Must(s.T, err)
	busybox, err := remote.Image(ref)
	testbed.Must(s.T, err)
	layers, err := busybox.Layers()
	testbed.Must(s.T, err)
	config := v1.Config{Env: []string{"PATH=/bin"}, Volumes: map[string]struct{}{}}
	for _, volume := range volumes {
		config.Volumes[volume] = struct{}{}
	}
	s.registry.Push(s.T, "busybox:1", testbed.Image(s.T, config, layers[0], testbed.Layer(s.T, entries...)))
	return s.shell("main", more, script)
}

func TestAnImagesVolumesAreWritableCopies(t *testing.T) {
	t.Parallel()
	s, outside := newStage(t), t.TempDir()
	testbed.Must(t, os.WriteFile(filepath.Join(outside, "secret"), nil, 0o644))
	owned := testbed.Dir("data", 0o750)
	owned.Uid = 1500
	s.apply("volumes: [{name: work}]", s.withVolumes(
		"securityContext: {readOnlyRootFilesystem: true}, volumeMounts: [{name: work, mountPath: /srv}, {name: work, mountPath: /data/work}]",
		`cat /data/seed /data/link; stat -c '%u %a' /data; touch /data/new /data/sub/new /cache/new /out/new /srv/shared
		ls /out /data/work; touch /new 2>/dev/null || echo read-only`,
		[]string{"/data", "/data/", "/data/sub", "cache", "/out", "/srv/old", "/etc/passwd", "/proc", "/"},
		owned, testbed.File("data/seed", 0o644, "seed\n"), testbed.Symlink("data/link", "../data/seed"), testbed.Symlink("out", outside),
	))
	s.wantOutput("main", "seed\nseed\n1500 750\n/data/work:\nshared\n\n/out:\nnew\nread-only\n")
	if _, err := os.Stat(filepath.Join(outside, "new")); err == nil {
		t.Error("a symlink led out of the image")
	}
}

func TestAnImagesVolumeCountsAsEphemeralStorage(t *testing.T) {
	t.Parallel()
	s := newStage(t, quickly)
	s.apply("", s.withVolumes("resources: {limits: {ephemeral-storage: 1Mi}}", "head -c 2000000 /dev/zero >/data/f; sleep 1000",
		[]string{"/data"}))
	wantContains(t, s.await("it ends", final).Message, "Container main exceeded")
}

// probeBehind serves the probe's layer only up to a limit, which the test may raise. It also counts the requests.
func (b *bench) probeBehind(limit, requests *atomic.Int64) string {
	layer := testbed.ProbeLayer(b.T)
	digest, err := layer.Digest()
	testbed.Must(b.T, err)
	packed, err := layer.Compressed()
	testbed.Must(b.T, err)
	content, err := io.ReadAll(packed)
	testbed.Must(b.T, err)
	return b.registry.Front(b.T, digest.Hex, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		var offset int64
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &offset) // Without a range it is 0.
		end := min(limit.Load(), offset+600_000, int64(len(content)))
		if offset == end {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", offset, len(content)-1, len(content)))
		w.WriteHeader(http.StatusPartialContent)
		_, _ = io.Copy(w, bytes.NewReader(content[offset:end]))
	})
}

func TestAPullShowsOnlyNewProgressAndResumes(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	var limit, requests atomic.Int64
	limit.Store(1000)
	main := b.container("main")
	main.Image = b.probeBehind(&limit, &requests) + "/probe:1"
	b.run(corev1.RestartPolicyNever, main)
	shows := func(status corev1.PodStatus) bool {
		return kubelet.IsPulling(status.ContainerStatuses[0]) && strings.Contains(status.ContainerStatuses[0].State.Waiting.Message, "(1,000 of")
	}
	b.await("the progress shows", shows)
	testbed.Eventually(t, "the pull has failed thrice", func() bool { return requests.Load() > 4 })
	limit.Store(1 << 40)
	b.awaitSummary("Succeeded Completed:0")
	b.mu.Lock()
	defer b.mu.Unlock()
	shown := 0
	for _, status := range b.statuses {
		if shows(status) {
			shown++
		}
	}
	if shown != 1 || len(b.notes.Pulls) != 1 || b.notes.Pulls[0].Image != main.Image {
		t.Errorf("the same progress was shown %d times, and the notes are %+v", shown, b.notes)
	}
}

func TestASlowPullFromAMirrorShowsWhileItLasts(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	proceed := make(chan struct{})
	mirror := b.registry.Front(t, "/manifests/1", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-proceed:
			b.registry.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
	origin, main := testbed.NewRegistry(t).Host, b.container("main")
	main.Image = origin + "/probe:1"
	b.define(corev1.RestartPolicyNever, main)
	b.workload.StartWithin, b.workload.Registries = 40*time.Millisecond, workload.Registries{origin: {Mirrors: []string{mirror}}}
	b.start()
	wantContains(t, b.await("the pull shows", waitsFor("ContainerCreating")).ContainerStatuses[0].State.Waiting.Message, kubelet.PullingImage)
	close(proceed)
	b.awaitSummary("Succeeded Completed:0")
}

func TestNestedVolumesAreCopiedOnceAndWithinTheLimit(t *testing.T) {
	t.Parallel()
	for limit, fits := range map[string]bool{"1Mi": true, "100Ki": false} {
		s := newStage(t)
		s.apply("", s.withVolumes("resources: {limits: {ephemeral-storage: "+limit+"}}", "wc -c </a/b/c/big", []string{"/a", "/a/b", "/a/b/c"},
			testbed.File("a/b/c/big", 0o644, strings.Repeat("x", 600_000))))
		if fits {
			s.wantOutput("main", "600000\n")
			continue
		}
		status := s.await("the copy is refused", waitsFor("CreateContainerError"))
		wantContains(t, status.ContainerStatuses[0].State.Waiting.Message, "ephemeral-storage")
	}
}
