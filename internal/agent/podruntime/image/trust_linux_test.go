package image

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestASignInPageMakesNoImagePublic(t *testing.T) {
	registry, cache := testbed.NewRegistry(t), open(t, t.TempDir())
	registry.Push(t, "private/app:1", saying(t, "secret"))
	front := registry.Front(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v2/" || r.Header.Get("Authorization") != "" {
			registry.ServeHTTP(w, r)
		}
	})
	id := wantSays(t, cache, Request{Name: front + "/private/app:1", Logins: []authn.Basic{goodLogin}}, "secret").ID
	mirror := registry.Front(t, "", func(http.ResponseWriter, *http.Request) {})
	wantFails(t, cache, Request{Name: id, Registries: workload.Registries{front: {Mirrors: []string{mirror}}}}, "damaged")
	wantFails(t, cache, Request{Name: id, Policy: corev1.PullNever}, "is private")
}

func TestAForeignLayerComesOnlyFromAPublicAddress(t *testing.T) {
	registry, cache := testbed.NewRegistry(t), open(t, t.TempDir())
	inside := "http://" + registry.Front(t, "", func(http.ResponseWriter, *http.Request) { t.Error("a private URL was requested") })
	named, err := parseName(registry.Push(t, "app:1", saying(t, "foreign")))
	testbed.Must(t, err)
	sound := cache.transport
	cache.registries = workload.Registries{registry.Host: {}}
	cache.transport = fakeTransport(func(r *http.Request) (*http.Response, error) {
		if r.URL.Hostname() == "127.0.0.1" {
			return sound.RoundTrip(r)
		}
		if r.Header.Get("Authorization") != "" {
			t.Error("a foreign URL got the login")
		}
		status := map[string]int{"/layer": http.StatusOK, "/moved": http.StatusFound}[r.URL.Path]
		return &http.Response{StatusCode: status, Header: http.Header{"Location": {inside}}, Body: http.NoBody, Request: r}, nil
	})
	from, err := cache.origin(t.Context(), named, &goodLogin)
	testbed.Must(t, err)
	for address, want := range map[string]error{
		"https://cdn.test/layer": nil, "https://cdn.test/moved": errRefused, inside: errRefused, "https://:1/layer": errRefused,
	} {
		if _, err := from.openBlob(t.Context(), v1.Descriptor{Digest: digestOf(nil), URLs: []string{address}}, 0); !errors.Is(err, want) {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestADocumentIsNoLayerAndIsVerified(t *testing.T) {
	cache, image := open(t, t.TempDir()), saying(t, "sound")
	tag := testbed.NewRegistry(t).Push(t, "app:1", image)
	digest, err := image.Digest()
	testbed.Must(t, err)
	repository := strings.TrimSuffix(tag, ":1")
	id := []byte(repository + "@" + digest.String())
	for _, path := range []string{cache.blobPath(digestOf(id)), cache.pathWithin(repository, "document", digest)} {
		testbed.Must(t, os.WriteFile(path, id, 0o600))
	}
	wantSays(t, cache, Request{Name: tag}, "sound")
	if layer, err := os.ReadFile(cache.blobPath(digestOf(id))); !bytes.Equal(layer, id) {
		t.Errorf("the layer has become %q, %v", layer, err)
	}
}

func TestASweepKeepsBothPackingsOfALoadedImage(t *testing.T) {
	dir := t.TempDir()
	docker := bytes.NewReader(save(t, map[string]v1.Image{"docker:1": saying(t, runtime.GOARCH)}))
	for _, archive := range []io.Reader{docker, tarOf(t, ociLayout(t, refName, "oci:1"))} {
		_, err := Load(t.Context(), dir, archive)
		testbed.Must(t, err)
	}
	testbed.Must(t, Sweep(t.Context(), dir))
	for _, name := range []string{"docker:1", "oci:1"} {
		wantSays(t, open(t, dir), Request{Name: name, Policy: corev1.PullNever}, runtime.GOARCH)
	}
}

func TestAThrottledMirrorStillSparesItsRegistry(t *testing.T) {
	for _, throttled := range []string{"/v2/", "/manifests/1"} {
		origin, cache, other := testbed.NewRegistry(t), open(t, t.TempDir()), testbed.NewRegistry(t)
		other.Push(t, "app:1", saying(t, "mirrored"))
		mirror := other.Front(t, throttled, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "120")
			w.WriteHeader(http.StatusTooManyRequests)
		})
		request := Request{Name: origin.Host + "/app:1", Registries: mirrored(origin, mirror)}
		if _, err := cache.Get(t.Context(), request); RetryAfter(err) != 2*time.Minute || origin.Requests("") != 0 {
			t.Errorf("after %d requests to the registry: %v", origin.Requests(""), err)
		}
		request.Registries = mirrored(origin, mirror, other.Host)
		wantSays(t, cache, request, "mirrored")
	}
}

func TestASlowRegistryHoldsUpOnlyItsOwnImages(t *testing.T) {
	proceed := make(chan struct{})
	b := newFlakyBlob(t, func(b *flakyBlob, w http.ResponseWriter, r *http.Request, _, _ int) {
		b.send(w, 0, 500)
		select {
		case <-proceed:
			_, _ = w.Write(b.content[500:501])
			w.(http.Flusher).Flush()
		case <-r.Context().Done():
		}
		<-r.Context().Done()
	})
	cache, meter := open(t, t.TempDir()), &Meter{}
	var slow sync.WaitGroup
	slow.Go(func() { wantSays(t, cache, Request{Name: b.request.Name, Meter: meter}, b.says) })
	testbed.Eventually(t, "the slow download has begun", func() bool {
		progress, _ := meter.Read()
		return progress.Downloaded == 500
	})
	wantSays(t, cache, Request{Name: testbed.NewRegistry(t).Push(t, "app:1", saying(t, b.says))}, b.says)
	close(proceed)
	slow.Wait()
	if left, _ := filepath.Glob(cache.dir + "/*/download-*"); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

// Nothing is dialled: the test calls only the dialer's check.
func TestANameMayNotResolveToALinkLocalAddress(t *testing.T) {
	proxy := http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.test:3128"})
	for resolved, want := range map[string]error{
		"192.0.2.1:443": nil, "10.0.0.1:443": nil,
		"169.254.0.1:443": errRefused, "[::ffff:169.254.0.1]:443": errRefused, "[fe80::1%eth0]:443": errRefused,
	} {
		for _, address := range []string{"cdn.test:443", "proxy.test:443"} {
			if err := dialerFor(address, proxy).Control("tcp", resolved, nil); !errors.Is(err, want) {
				t.Errorf("%s at %s: %v", address, resolved, err)
			}
		}
	}
	if dialerFor("proxy.test:3128", proxy).Control != nil {
		t.Error("the proxy's own address is checked")
	}
}
