package image

import (
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func mirrored(registry *testbed.Registry, mirrors ...string) workload.Registries {
	return workload.Registries{registry.Host: {Mirrors: mirrors}}
}

func TestAMirrorSparesItsRegistry(t *testing.T) {
	origin, empty, mirror := testbed.NewRegistry(t), testbed.NewRegistry(t), testbed.NewRegistry(t)
	mirror.Push(t, "hub/app:latest", saying(t, "mirrored"))
	request := Request{Name: origin.Host + "/app", Policy: corev1.PullAlways, Registries: mirrored(origin, empty.Host, mirror.Host+"/hub")}
	if got := wantSays(t, open(t, t.TempDir()), request, "mirrored"); !strings.HasPrefix(got.ID, origin.Host+"/app@") {
		t.Errorf("the ID is %s", got.ID)
	}
	inspector := NewInspector(request.Registries)
	for range 3 {
		if got, err := inspector.Architectures(t.Context(), request.Name, nil); !slices.Equal(got, []string{runtime.GOARCH}) {
			t.Errorf("the architectures are %v, %v", got, err)
		}
	}
	if asked, fetched := origin.Requests(""), mirror.Requests("GET /v2/hub/app/manifests"); asked != 0 || fetched != 2 {
		t.Errorf("the registry was asked %d times, and the mirror gave the manifest %d times", asked, fetched)
	}
}

func TestAMirrorGetsNoLogin(t *testing.T) {
	origin, mirror := testbed.NewRegistry(t), testbed.NewRegistry(t)
	front := mirror.Front(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" || r.URL.Path != "/v2/" && r.URL.Query().Get("ns") != origin.Host {
			t.Errorf("the mirror got %s with %v", r.URL, r.Header)
		}
		mirror.ServeHTTP(w, r)
	})
	cache := open(t, t.TempDir())
	request := Request{
		Name: origin.Push(t, "private/app:1", saying(t, "secret")), Logins: []authn.Basic{goodLogin}, Registries: mirrored(origin, front),
	}
	wantSays(t, cache, request, "secret")
	if _, err := NewInspector(request.Registries).Architectures(t.Context(), request.Name, request.Logins); err != nil {
		t.Error(err)
	}
	request.Logins = nil
	wantFails(t, cache, request, "the mirror "+front+" failed too")
}

func TestADigestFromAnotherRegistryOpensNoPrivateImage(t *testing.T) {
	cache, origin := open(t, t.TempDir()), testbed.NewRegistry(t)
	private := Request{Name: origin.Push(t, "private/app:1", saying(t, "secret")), Logins: []authn.Basic{goodLogin}}
	_, digest, _ := strings.Cut(wantSays(t, cache, private, "secret").ID, "@")
	other := testbed.NewRegistry(t).Front(t, "/manifests/1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Docker-Content-Digest", digest)
	})
	wantFails(t, cache, Request{Name: other + "/private/app:1", Logins: private.Logins}, "UNKNOWN")
}

func TestARegistryNeedNotAnswerHEAD(t *testing.T) {
	registry := testbed.NewRegistry(t)
	registry.Push(t, "app:1", saying(t, "plain"))
	front := registry.Front(t, "/manifests/1", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		registry.ServeHTTP(w, r)
	})
	wantSays(t, open(t, t.TempDir()), Request{Name: front + "/app:1"}, "plain")
}

func TestAPrivateAuthorityIsTrustedOnlyWhereItIsNamed(t *testing.T) {
	registry := testbed.NewRegistry(t)
	registry.Push(t, "app:1", saying(t, "signed"))
	server := httptest.NewUnstartedServer(registry)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	host, ca := server.Listener.Addr().String(), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	wantFails(t, open(t, t.TempDir()), Request{Name: host + "/app:1", Registries: workload.Registries{"other.test": {CA: ca}}}, "certificate")
	wantSays(t, open(t, t.TempDir()), Request{Name: host + "/app:1", Registries: workload.Registries{host: {CA: ca}}}, "signed")
	absent := testbed.NewRegistry(t).Host
	registries := workload.Registries{absent: {Mirrors: []string{host}}, host: {CA: ca}}
	wantSays(t, open(t, t.TempDir()), Request{Name: absent + "/app:1", Registries: registries}, "signed")
}

func TestOnlyANamedRegistryMayRedirectToAPrivateAddress(t *testing.T) {
	registry, image := testbed.NewRegistry(t), saying(t, "stored")
	registry.Push(t, "private/app:1", image)
	hex, content := firstBlob(t, image)
	storage := registry.Front(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the login followed the redirect")
		}
		_, _ = w.Write(content)
	})
	front := registry.Front(t, hex, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://"+strings.Replace(storage, "127.0.0.1", "localhost", 1)+"/blob?signature=secret", http.StatusFound)
	})
	cache, request := open(t, t.TempDir()), Request{Name: front + "/private/app:1", Logins: []authn.Basic{goodLogin}}
	wantFails(t, cache, request, `/blob": refused to connect: 127.0.0.1 redirects to the private address`)
	request.Registries = workload.Registries{front: {}}
	wantSays(t, cache, request, "stored")
}

// No request leaves this test: the transport beneath the guard is a fake.
func TestWhereARedirectMayLead(t *testing.T) {
	passed := errors.New("passed")
	next := fakeTransport(func(*http.Request) (*http.Response, error) { return nil, passed })
	for address, want := range map[string][2]bool{
		"https://cdn.test": {true, true}, "https://10.0.0.1:9000": {true, true}, "http://cdn.test": {false, false},
		"https://10.0.0.2": {false, true}, "https://[::ffff:10.0.0.2]": {false, true}, "https://0x7f.1": {false, true},
		"https://169.254.0.1": {false, false}, "https://[fe80::1]": {false, false},
	} {
		for i, configured := range []bool{false, true} {
			request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
			_, err := guarded{next, "10.0.0.1", configured}.RoundTrip(request) //nolint:bodyclose // There is no response.
			if errors.Is(err, passed) != want[i] {
				t.Errorf("%s, configured %v: %v", address, configured, err)
			}
		}
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	registry := testbed.NewRegistry(t)
	registry.Push(t, "app:1", saying(t, "rationed"))
	throttling := func(pause string) (name string, asked *atomic.Int32) {
		asked = &atomic.Int32{}
		return registry.Front(t, "/manifests/1", func(w http.ResponseWriter, r *http.Request) {
			if asked.Add(1) > 1 {
				registry.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Retry-After", pause)
			w.WriteHeader(http.StatusTooManyRequests)
		}) + "/app:1", asked
	}
	name, _ := throttling("1")
	began := time.Now()
	wantSays(t, open(t, t.TempDir()), Request{Name: name}, "rationed")
	if took := time.Since(began); took < time.Second {
		t.Errorf("came back after %s", took)
	}
	name, asked := throttling("120")
	if _, err := open(t, t.TempDir()).Get(t.Context(), Request{Name: name}); RetryAfter(err) != 2*time.Minute || asked.Load() != 1 {
		t.Errorf("after %d requests: %v", asked.Load(), err)
	}
}

func TestReadingRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"": 0, "-1": 0, "soon": 0, "7": 7 * time.Second, "99999999999999999999": maxRetryAfter,
		"Tue, 01 Jan 2030 00:01:00 GMT": time.Minute, "Mon, 31 Dec 2029 00:00:00 GMT": 0,
	} {
		if got := retryAfter(http.Header{"Retry-After": {text}}, now); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}
