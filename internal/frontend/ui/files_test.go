package ui

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed/browser"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

func TestAPodsFilesAreSavedAndNeverShown(t *testing.T) {
	const markup = `<script>document.title = "run"</script>`
	r := newRig(t)
	dir := t.TempDir()
	for name, content := range map[string]string{"a.txt": "first", "empty": "", "page.html": markup, "z.txt": "last"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	must(t, os.Symlink("../outside", filepath.Join(dir, "link")))
	upload, err := r.client.Upload(t.Context(), dir, client.UploadOptions{Namespace: "ci", Name: "source"})
	must(t, err)
	pod := task("ci/build", "exit", "0")
	pod.Annotations = map[string]string{podspec.ArtifactsAnnotation: "/out"}
	pod.Spec.Volumes = []corev1.Volume{{Name: "src", VolumeSource: corev1.VolumeSource{
		CSI: &corev1.CSIVolumeSource{Driver: "cellactor", VolumeAttributes: map[string]string{"upload": "source"}},
	}}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "src", MountPath: "/src"}}
	r.remove(r.run(pod, commands.StageFinished))
	r.run(task("ci/other"), commands.StageRunning)
	s := r.serve()
	p := open(t, s)

	p.ClickOn(".row", "build")
	p.Expect("#contents summary", "Input src, from upload/source 48 B", "Artifact main:/out 0 B")
	p.ClickOn("summary", "Input")
	p.Expect("#contents li", "All as a tar archive without symbolic links",
		"a.txt 5 B", "empty 0 B", "link links to ../outside", "page.html 39 B", "z.txt 4 B")
	if name, content := p.Download("#contents a", "page.html"); name != "page.html" || string(content) != markup {
		t.Errorf("the browser has saved %s with %q", name, content)
	}
	name, archive := p.Download("#contents a", "tar")
	var packed []string
	must(t, filetree.ReadTar(bytes.NewReader(archive))(func(entry filetree.Entry, content io.Reader) error {
		if entry.Type == filetree.Dir {
			return nil
		}
		data, err := io.ReadAll(content)
		packed = append(packed, entry.Path+":"+string(data))
		return err
	}))
	if name != "build.tar" || !slices.Equal(packed, []string{"a.txt:first", "empty:", "page.html:" + markup, "z.txt:last"}) {
		t.Errorf("the browser has saved %s with %q", name, packed)
	}

	// These headers hold for a link that is opened in a window of its own, too.
	links := browser.Evaluate[[]string](p, `[...document.querySelectorAll("#contents a")].map((a) => a.href)`)
	for i, want := range []string{string(archive), "first", "", markup, "last"} {
		_, header, body := send(t, http.MethodGet, links[i], "")
		if body != want || header.Get("Content-Type") != "application/octet-stream" || header.Get("X-Content-Type-Options") != "nosniff" ||
			!strings.HasPrefix(header.Get("Content-Disposition"), "attachment") ||
			!strings.HasSuffix(header.Get("Content-Security-Policy"), "sandbox") {
			t.Errorf("%s gives %q with %v", links[i], body, header)
		}
	}
	now, _ := s.board.read()
	pods, tree := podsOf(now), "trees/"+upload.Tree.Digest
	for _, url := range []string{
		laneURL(s, pods[1], tree+"/tar"), laneURL(s, pods[0], tree+"/file?entry=99"), laneURL(s, pods[0], tree+"/file?entry=-1"),
	} {
		if status, _, _ := send(t, http.MethodGet, url, ""); status != http.StatusNotFound {
			t.Errorf("%s gives %d", url, status)
		}
	}
}
