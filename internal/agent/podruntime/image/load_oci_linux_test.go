package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// ociLayout has an index of two architectures, whose images say which they are.
func ociLayout(t *testing.T, annotation, name string) string {
	index := v1.ImageIndex(empty.Index)
	for _, architecture := range []string{"mips", runtime.GOARCH} {
		platform := v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: saying(t, architecture), Descriptor: platform})
	}
	dir, err := layout.Write(t.TempDir(), empty.Index)
	testbed.Must(t, err)
	testbed.Must(t, dir.AppendIndex(index, layout.WithAnnotations(map[string]string{annotation: name})))
	return string(dir)
}

func tarOf(t *testing.T, dir string) *bytes.Buffer {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	testbed.Must(t, errors.Join(writer.AddFS(os.DirFS(dir)), writer.Close()))
	return &archive
}

const refName = "org.opencontainers.image.ref.name"

func TestLoadAnOCIArchive(t *testing.T) {
	for annotation, name := range map[string]string{refName: "app:1", "io.containerd.image.name": "docker.io/library/app:1"} {
		dir := t.TempDir()
		if names, err := Load(t.Context(), dir, tarOf(t, ociLayout(t, annotation, name))); err != nil || !slices.Equal(names, []string{"app:1"}) {
			t.Fatalf("Load = %v, %v", names, err)
		}
		wantSays(t, open(t, dir), Request{Name: "app:1", Policy: corev1.PullNever}, runtime.GOARCH)
	}
}

func TestABadOCIArchiveIsRefused(t *testing.T) {
	hex, _ := firstBlob(t, saying(t, runtime.GOARCH))
	lacking, damaged := ociLayout(t, refName, "app:1"), ociLayout(t, refName, "app:1")
	blob := filepath.Join("blobs", "sha256", hex)
	testbed.Must(t, errors.Join(os.Remove(filepath.Join(lacking, blob)), os.WriteFile(filepath.Join(damaged, blob), nil, 0o600)))
	for says, dir := range map[string]string{"no name": ociLayout(t, refName, "latest"), "lacks blobs/": lacking, "damaged": damaged} {
		if names, err := Load(t.Context(), t.TempDir(), tarOf(t, dir)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("Load = %v, %v; want an error with %q", names, err, says)
		}
	}
}
