package image

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime/idmap"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

func TestMain(m *testing.M) { os.Exit(testbed.Isolate(m)) }

func open(t *testing.T, dir string) *Cache {
	t.Helper()
	testbed.NeedNamespaces(t)
	ids, err := idmap.Current()
	testbed.Must(t, err)
	cache, err := Open(dir, ids)
	testbed.Must(t, err)
	cache.backoff = backoff.Policy{First: time.Millisecond, Cap: time.Millisecond}
	return cache
}

// saying is an image whose /says holds the text.
func saying(t *testing.T, text string) v1.Image {
	return testbed.Image(t, v1.Config{}, testbed.Layer(t, testbed.File("says", 0o644, text)))
}

func wantSays(t *testing.T, cache *Cache, request Request, want string) Image {
	t.Helper()
	got, err := cache.Get(t.Context(), request)
	if err != nil {
		t.Errorf("Get(%s, %s): %v", request.Name, request.Policy, err)
	} else if says, err := os.ReadFile(filepath.Join(got.Layers[0], "says")); string(says) != want {
		t.Errorf("Get(%s, %s) says %q (%v), want %q", request.Name, request.Policy, says, err, want)
	}
	return got
}

func wantFails(t *testing.T, cache *Cache, request Request, want string) {
	t.Helper()
	if _, err := cache.Get(t.Context(), request); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("Get(%s, %s) = %v, want an error with %q", request.Name, request.Policy, err, want)
	}
}

type fakeTransport func(*http.Request) (*http.Response, error)

func (f fakeTransport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestPullPolicies(t *testing.T) {
	cache, registry := open(t, t.TempDir()), testbed.NewRegistry(t)
	tag := registry.Push(t, "app:1", saying(t, "old"))
	wantFails(t, cache, Request{Name: tag, Policy: corev1.PullNever}, "Never")
	old := wantSays(t, cache, Request{Name: tag, Policy: corev1.PullIfNotPresent}, "old")
	wantSays(t, cache, Request{Name: tag, Policy: corev1.PullAlways}, "old")
	if n := registry.Requests("GET /v2/app/manifests"); n != 1 {
		t.Errorf("an unchanged manifest was fetched %d times", n)
	}
	registry.Push(t, "app:1", saying(t, "new"))
	wantSays(t, cache, Request{Name: tag, Policy: corev1.PullIfNotPresent}, "old")
	wantSays(t, cache, Request{Name: tag, Policy: corev1.PullAlways}, "new")
	wantSays(t, cache, Request{Name: old.ID, Policy: corev1.PullNever}, "old")
	_, digest, _ := strings.Cut(old.ID, "@")
	wantSays(t, open(t, t.TempDir()), Request{Name: tag + "@" + digest}, "old")
}

func TestAnIndexGivesThisMachinesImage(t *testing.T) {
	on := func(os, architecture string) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: saying(t, os+architecture),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: os, Architecture: architecture}}}
	}
	cache, registry := open(t, t.TempDir()), testbed.NewRegistry(t)
	foreign := mutate.AppendManifests(empty.Index, on("linux", "mips"), on("windows", runtime.GOARCH))
	wantFails(t, cache, Request{Name: registry.Push(t, "foreign:1", foreign)}, "linux/"+runtime.GOARCH)
	all := mutate.AppendManifests(foreign, on("linux", runtime.GOARCH))
	got := wantSays(t, cache, Request{Name: registry.Push(t, "all:1", all)}, "linux"+runtime.GOARCH)
	if digest, _ := all.Digest(); got.ID != registry.Host+"/all@"+digest.String() {
		t.Errorf("the ID is %s, want the index's digest", got.ID)
	}
}

func TestOnlyGivenCredentialsAreUsed(t *testing.T) {
	cache, registry := open(t, t.TempDir()), testbed.NewRegistry(t)
	tag := registry.Push(t, "private/app:1", saying(t, "secret"))
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	login := fmt.Sprintf(`{"auths":{%q:{"username":%q,"password":%q}}}`, registry.Host, testbed.User, testbed.Password)
	testbed.Must(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(login), 0o600))
	wantFails(t, cache, Request{Name: tag}, "UNAUTHORIZED")
	wantSays(t, cache, Request{Name: tag, Logins: []authn.Basic{badLogin, goodLogin}}, "secret")
}

var (
	goodLogin = authn.Basic{Username: testbed.User, Password: testbed.Password}
	badLogin  = authn.Basic{Username: testbed.User, Password: "guess"}
)

func TestAPrivateImageInTheCacheNeedsItsLogin(t *testing.T) {
	dir, registry := t.TempDir(), testbed.NewRegistry(t)
	private, public := registry.Push(t, "private/app:1", saying(t, "secret")), registry.Push(t, "app:1", saying(t, "open"))
	good := []authn.Basic{goodLogin}
	id := wantSays(t, open(t, dir), Request{Name: private, Logins: good}, "secret").ID
	wantSays(t, open(t, dir), Request{Name: public, Logins: good}, "open")

	cache := open(t, dir)
	for _, name := range []string{private, id} {
		for policy, says := range map[corev1.PullPolicy]string{corev1.PullAlways: "UNAUTHORIZED", corev1.PullIfNotPresent: "UNAUTHORIZED",
			corev1.PullNever: "private"} {
			wantFails(t, cache, Request{Name: name, Policy: policy}, says)
			wantFails(t, cache, Request{Name: name, Policy: policy, Logins: []authn.Basic{badLogin}}, says)
		}
	}
	registry.Close()
	wantSays(t, cache, Request{Name: private, Logins: good}, "secret")
	wantSays(t, cache, Request{Name: id, Policy: corev1.PullNever, Logins: good}, "secret")
	wantSays(t, cache, Request{Name: public}, "open")
}

func TestWhereNamesLead(t *testing.T) {
	cache := open(t, t.TempDir())
	for image, want := range map[string]string{
		"alpine":             "https://index.docker.io/v2/library/alpine/manifests/latest",
		"someone/app:2":      "https://index.docker.io/v2/someone/app/manifests/2",
		"10.0.0.1:5000/app":  "",
		"registry.local/app": "",
		"127.0.0.1.test/app": "",
		"localhost/app":      "http://localhost/v2/app/manifests/latest",
		"[::1]:5000/app":     "http://[::1]:5000/v2/app/manifests/latest",
	} {
		// In place of the network: Docker Hub, and hosts that serve only plain HTTP.
		asked := ""
		cache.transport = fakeTransport(func(r *http.Request) (*http.Response, error) {
			if r.URL.Scheme == "https" && r.URL.Host != "index.docker.io" {
				return nil, errors.New("no TLS")
			}
			status := http.StatusOK
			if r.URL.Path != "/v2/" {
				asked, status = r.URL.String(), http.StatusNotFound
			}
			return &http.Response{StatusCode: status, Body: http.NoBody, Request: r}, nil
		})
		if _, err := cache.Get(t.Context(), Request{Name: image}); err == nil || asked != want {
			t.Errorf("%s led to %q (%v), want %q", image, asked, err, want)
		}
	}
}

func TestADamagedDownloadIsNotKept(t *testing.T) {
	cache, image := open(t, t.TempDir()), saying(t, "whole")
	tag := testbed.NewRegistry(t).Push(t, "app:1", image)
	manifest, err := image.Manifest()
	testbed.Must(t, err)
	sound := cache.transport
	cache.transport = fakeTransport(func(r *http.Request) (*http.Response, error) {
		response, err := sound.RoundTrip(r)
		if err == nil && strings.HasSuffix(r.URL.Path, manifest.Layers[0].Digest.Hex) {
			response.Body.Close()
			response.Body = io.NopCloser(bytes.NewReader(make([]byte, manifest.Layers[0].Size)))
		}
		return response, err
	})
	wantFails(t, cache, Request{Name: tag}, "sha256")
	cache.transport = sound
	wantSays(t, cache, Request{Name: tag}, "whole")
}

func TestCellsThatShareACacheDownloadOnce(t *testing.T) {
	dir, registry, image := t.TempDir(), testbed.NewRegistry(t), saying(t, "shared")
	tag := registry.Push(t, "app:1", image)
	var cells sync.WaitGroup
	for range 8 {
		cache := open(t, dir)
		cells.Go(func() { wantSays(t, cache, Request{Name: tag}, "shared") })
	}
	cells.Wait()
	manifest, err := image.Manifest()
	testbed.Must(t, err)
	if n := registry.Requests("GET /v2/app/blobs/" + manifest.Layers[0].Digest.String()); n != 1 {
		t.Errorf("the layer was downloaded %d times", n)
	}
	if n := registry.Requests("GET /v2/app/manifests"); n != 1 {
		t.Errorf("the manifest, which registries ration, was fetched %d times", n)
	}
}

func TestWhatACrashLeftIsReplaced(t *testing.T) {
	dir := t.TempDir()
	request := Request{Name: testbed.NewRegistry(t).Push(t, "app:1", saying(t, "whole"))}
	layer := wantSays(t, open(t, dir), request, "whole").Layers[0]
	digest, _ := firstBlob(t, saying(t, "whole"))
	blob := filepath.Join(dir, "blobs", digest)
	partial := store{dir: dir}.partialPath(strings.TrimSuffix(request.Name, ":1"), v1.Hash{Algorithm: "sha256", Hex: digest})
	stray := filepath.Join(layer+unfinished, "changes", "stray")
	testbed.Must(t, errors.Join(os.Remove(blob), os.WriteFile(partial, []byte("junk"), 0o600)))
	testbed.Must(t, errors.Join(os.RemoveAll(layer), os.MkdirAll(stray, 0o700)))
	wantSays(t, open(t, dir), request, "whole")
	if exists(filepath.Join(layer, "stray")) || exists(layer+unfinished) || exists(partial) {
		t.Error("something half made is left")
	}
}

func save(t *testing.T, images map[string]v1.Image) []byte {
	tagged := map[name.Reference]v1.Image{}
	for text, image := range images {
		ref, err := name.ParseReference(text)
		testbed.Must(t, err)
		tagged[ref] = image
	}
	var archive bytes.Buffer
	testbed.Must(t, tarball.MultiRefWrite(tagged, &archive))
	return archive.Bytes()
}

func TestLoad(t *testing.T) {
	local := testbed.NewRegistry(t).Host + "/app:latest"
	plain := save(t, map[string]v1.Image{"one:1": saying(t, "one"), local: saying(t, "two")})
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	_, err := zip.Write(plain)
	testbed.Must(t, errors.Join(err, zip.Close()))
	for _, archive := range [][]byte{plain, zipped.Bytes()} {
		dir := t.TempDir()
		names, err := Load(t.Context(), dir, bytes.NewReader(archive))
		slices.Sort(names)
		if err != nil || !slices.Equal(names, []string{local, "one:1"}) {
			t.Fatalf("Load = %v, %v", names, err)
		}
		cache := open(t, dir)
		wantSays(t, cache, Request{Name: "docker.io/library/one:1", Policy: corev1.PullNever}, "one")
		wantSays(t, cache, Request{Name: local, Policy: corev1.PullIfNotPresent}, "two")
		wantFails(t, cache, Request{Name: local, Policy: corev1.PullAlways}, "set imagePullPolicy: IfNotPresent")
	}
}

func TestLoadNamesWhatIsWrong(t *testing.T) {
	whole := save(t, map[string]v1.Image{"one:1": saying(t, "one")})
	for _, c := range []struct {
		archive []byte
		want    string
	}{
		{nil, "docker save"},
		{[]byte("some text"), "docker save"},
		{whole[:len(whole)/2], "docker save"},
		{save(t, map[string]v1.Image{"one@sha256:" + strings.Repeat("0", 64): saying(t, "one")}), "no name"},
	} {
		if names, err := Load(t.Context(), t.TempDir(), bytes.NewReader(c.archive)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Load of %d bytes = %v, %v; want an error with %q", len(c.archive), names, err, c.want)
		}
	}
}
